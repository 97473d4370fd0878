//! Just enough HTTP/1.1 to send a reply in any pieces, stall it or cut it.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use super::Piece;

pub struct Received {
    /// Counts the connections, from 0.
    pub connection: usize,
    pub method: String,
    pub path: String,
    /// By lower-case name.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(&'static str, String)>,
    pub pieces: Vec<Piece>,
}

/// Serves on a loopback port until the test program ends, and returns the address.
pub fn serve(handler: impl Fn(Received) -> Response + Send + Sync + 'static) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let handler = Arc::new(handler);
    std::thread::spawn(move || {
        for (connection, stream) in listener.incoming().flatten().enumerate() {
            let handler = Arc::clone(&handler);
            std::thread::spawn(move || converse(connection, &stream, &*handler));
        }
    });
    url
}

fn converse(
    connection: usize,
    mut stream: &TcpStream,
    handler: &dyn Fn(Received) -> Response,
) -> io::Result<()> {
    stream.set_nodelay(true)?;
    let mut input = BufReader::new(stream);
    loop {
        let Response { status, headers, pieces } = handler(receive(connection, &mut input)?);
        let headers: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        stream.write_all(
            format!("HTTP/1.1 {status} Scripted\r\n{headers}transfer-encoding: chunked\r\n\r\n").as_bytes(),
        )?;
        for piece in pieces {
            match piece {
                Piece::Bytes(bytes) if bytes.is_empty() => {}
                Piece::Bytes(bytes) => stream
                    .write_all(&[format!("{:x}\r\n", bytes.len()).as_bytes(), &bytes, b"\r\n"].concat())?,
                Piece::Wait(latch) => latch.wait(),
                Piece::Pause(time) => std::thread::sleep(std::time::Duration::from_millis(time)),
                Piece::Cut => return Ok(()),
            }
        }
        stream.write_all(b"0\r\n\r\n")?;
    }
}

fn receive(connection: usize, input: &mut BufReader<&TcpStream>) -> io::Result<Received> {
    let mut head = Vec::new();
    while !head.ends_with(b"\r\n\r\n") {
        if input.read_until(b'\n', &mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let mut slots = [httparse::EMPTY_HEADER; 64];
    let mut request = httparse::Request::new(&mut slots);
    request.parse(&head).map_err(io::Error::other)?;
    let header = |header: &httparse::Header| {
        (header.name.to_lowercase(), String::from_utf8_lossy(header.value).into_owned())
    };
    let headers: BTreeMap<_, _> = request.headers.iter().map(header).collect();
    let mut body = vec![0; headers.get("content-length").map_or(0, |length| length.parse().unwrap())];
    input.read_exact(&mut body)?;
    if headers.contains_key("transfer-encoding") {
        while read_chunk(input, &mut body)? > 0 {}
    }
    let [method, path] = [request.method, request.path].map(|part| part.unwrap().to_owned());
    Ok(Received { connection, method, path, headers, body })
}

/// Returns its size.
fn read_chunk(input: &mut BufReader<&TcpStream>, body: &mut Vec<u8>) -> io::Result<u64> {
    let mut line = String::new();
    input.read_line(&mut line)?;
    let size = u64::from_str_radix(line.trim(), 16).map_err(io::Error::other)?;
    input.take(size).read_to_end(body)?;
    input.read_line(&mut line).map(|_| size)
}
