fn main() -> std::process::ExitCode {
    lakeside::cli::main()
}
