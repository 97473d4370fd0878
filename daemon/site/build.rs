//! Lists the files in `assets`, each with a compressed copy, so that the daemon holds no compressor.

use std::error::Error;
use std::fmt::Write as _;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write as _;
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo:rerun-if-changed=assets");
    let (out, mut table) = (PathBuf::from(std::env::var("OUT_DIR")?), String::from("&[\n"));
    let mut paths =
        fs::read_dir("assets")?.map(|entry| entry?.path().canonicalize()).collect::<Result<Vec<_>, _>>()?;
    paths.sort();
    for path in paths {
        let name = path.file_name().ok_or("an asset has no name")?;
        let (content, packed) = (fs::read(&path)?, out.join(name).with_added_extension("gz"));
        let mut encoder = GzEncoder::new(Vec::new(), Compression::best());
        encoder.write_all(&content)?;
        fs::write(&packed, encoder.finish()?)?;
        let tag = format!("W/\"{:x}\"", BuildHasherDefault::<DefaultHasher>::default().hash_one(&content));
        writeln!(
            table,
            "Asset {{ name: {name:?}, tag: {tag:?}, plain: include_bytes!({path:?}), gzip: include_bytes!({packed:?}) }},"
        )?;
    }
    Ok(fs::write(out.join("assets.rs"), table + "]")?)
}
