fn main() -> std::process::ExitCode {
    claimform::run()
}
