use super::options::{Check, DEFAULT_TIMEOUT};
use crate::case::{Case, Level, Profile};
use crate::launch::Program;

impl Check {
    /// The command that runs this one case as this check did.
    pub(super) fn command_for(&self, case: &Case) -> String {
        let mut words = vec!["udsink".to_owned(), "check".to_owned()];
        let mut flag = |name: &str, value: &dyn ToString| match value.to_string() {
            value if value.starts_with('-') => words.push(format!("{name}={value}")),
            value => words.extend([name.to_owned(), value]),
        };
        if self.profile != Profile::default() {
            flag("--profile", &self.profile);
        }
        flag("--only", &case.id);
        if !self.roles.is_empty() {
            let roles: Vec<_> = self.roles.iter().map(ToString::to_string).collect();
            flag("--roles", &roles.join(","));
        }
        for (name, value) in &self.repeat_flags {
            flag(name, value);
        }
        if self.timeout != DEFAULT_TIMEOUT {
            flag("--timeout", &format!("{}s", self.timeout.as_secs_f64()));
        }
        if let Some(dir) = &self.socket_dir {
            flag("--socket-dir", &dir.display());
        }
        for (name, value) in &self.subject.env {
            // A value that the environment has may be a secret, and need not be shown.
            if std::env::var_os(name).as_ref() == Some(value) {
                flag("--env", &name.display());
            } else {
                flag("--env", &format!("{}={}", name.display(), value.display()));
            }
        }
        if let Program::Image(image) = &self.subject.program {
            flag("--image", image);
        }
        if case.level == Level::Should {
            words.push("--strict".to_owned());
        }
        match self.subject.program {
            Program::Image(_) => shell_words::join(words),
            Program::Command(_) => format!("{} -- {}", shell_words::join(words), self.subject),
        }
    }
}
