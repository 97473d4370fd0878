mod names;

fn main() -> std::process::ExitCode {
    names::use_built_in_lookups();
    odek_local::main()
}
