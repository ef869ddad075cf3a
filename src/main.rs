fn main() -> std::process::ExitCode {
    kubechore::main()
}
