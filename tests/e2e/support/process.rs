use std::{
    io::{BufRead, BufReader},
    process::{Child, ChildStdout, Command, Output, Stdio},
};

use serde_json::Value;
use tempfile::NamedTempFile;

/// The binary, with none of this machine's variables.
pub fn lakeside(arguments: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_lakeside"));
    command.args(arguments).env_clear().env("TZ", "UTC").stdin(Stdio::null());
    command
}

pub fn run(arguments: &[&str]) -> Outcome {
    Outcome::of(&mut lakeside(arguments))
}

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl From<Output> for Outcome {
    fn from(output: Output) -> Self {
        let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        assert!(!stderr.contains("panicked"), "{stderr}");
        Self { status: output.status.code(), stdout, stderr }
    }
}

impl Outcome {
    pub fn of(command: &mut Command) -> Self {
        command.output().unwrap().into()
    }

    /// The output of a command that must have succeeded.
    #[track_caller]
    pub fn text(&self) -> &str {
        assert_eq!(self.status, Some(0), "{}", self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.text()).unwrap()
    }

    #[track_caller]
    pub fn assert_fails(&self, status: i32, naming: &str) {
        assert!(self.status == Some(status) && self.stdout.is_empty() && self.stderr.contains(naming), "{self:?}");
    }
}

/// `lakeside serve` on a free port of loopback, killed when dropped.
pub struct Process {
    child: Child,
    stdout: BufReader<ChildStdout>,
    log: NamedTempFile,
    pub address: String,
}

impl Process {
    pub fn serve(arguments: &[&str]) -> Self {
        Self::start(&mut lakeside(&[&["serve", "--listen", "127.0.0.1:0"], arguments].concat()))
    }

    pub fn start(command: &mut Command) -> Self {
        let log = NamedTempFile::new().unwrap();
        let mut child = command.stdout(Stdio::piped()).stderr(log.reopen().unwrap()).spawn().unwrap();
        let stdout = BufReader::new(child.stdout.take().unwrap());
        let mut process = Self { child, stdout, log, address: String::new() };
        process.address = process.announced("listening on ");
        process
    }

    /// The rest of the next line of output.
    pub fn announced(&mut self, prefix: &str) -> String {
        let mut line = String::new();
        self.stdout.read_line(&mut line).unwrap();
        line.trim().strip_prefix(prefix).unwrap_or_else(|| panic!("{line:?}, {}", self.log())).to_owned()
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.log.path()).unwrap()
    }

    /// `lakeside call --server … --output json`
    pub fn call(&self, statement: &str, flags: &[&str]) -> Outcome {
        run(&[&["call", "--server", &self.address, "--output", "json", statement], flags].concat())
    }

    /// Sends SIGTERM and returns the exit status.
    pub fn terminate(&mut self) -> Option<i32> {
        Self::signal(&self.child, "TERM");
        self.child.wait().unwrap().code()
    }

    pub fn signal(child: &Child, name: &str) {
        let kill = format!("kill -{name} {}", child.id());
        assert!(Command::new("sh").args(["-c", &kill]).status().unwrap().success());
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
