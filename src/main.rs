fn main() -> std::process::ExitCode {
    nightwheel::main()
}
