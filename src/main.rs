fn main() -> std::process::ExitCode {
    nightwheel::cli::main()
}
