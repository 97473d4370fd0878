fn main() -> std::process::ExitCode {
    odek_reader::main()
}
