use std::{ffi::OsString, fmt};

use super::{docker, error::Error};

/// A sink to start: a command or a container image.
#[derive(Debug, Clone)]
pub struct Subject {
    pub(crate) program: Program,
    pub(crate) env: Vec<(OsString, OsString)>,
}

#[derive(Debug, Clone)]
pub(crate) enum Program {
    Command(Vec<OsString>),
    Image(String),
}

impl Subject {
    /// A program and its arguments. No shell reads them. It inherits this process's environment.
    pub fn command(argv: impl IntoIterator<Item = impl Into<OsString>>) -> Self {
        Self {
            program: Program::Command(argv.into_iter().map(Into::into).collect()),
            env: Vec::new(),
        }
    }

    /// An image, to be run by Docker. It inherits no environment.
    pub fn image(image: impl Into<String>) -> Self {
        Self {
            program: Program::Image(image.into()),
            env: Vec::new(),
        }
    }

    /// Sets a variable in the sink's environment.
    #[must_use]
    pub fn env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        self.env.push((name.into(), value.into()));
        self
    }

    /// Sets a variable in the sink's environment, unless [`env`](Self::env) sets it too.
    #[must_use]
    pub fn default_env(mut self, name: impl Into<OsString>, value: impl Into<OsString>) -> Self {
        // The last value of a name is the one that counts.
        self.env.insert(0, (name.into(), value.into()));
        self
    }

    /// Whether this is an image.
    pub fn is_image(&self) -> bool {
        matches!(self.program, Program::Image(_))
    }

    /// Pulls an image that Docker does not have, with a note for the user first. Starting it
    /// would pull it too, in silence.
    pub async fn pull(&self, note: impl FnOnce(String)) -> Result<(), Error> {
        let Program::Image(image) = &self.program else {
            return Ok(());
        };
        docker::pull(image, || {
            note(format!("pulling the image {image}, which is not here"))
        })
        .await
    }
}

/// Writes the image's name, or the command as a shell would take it.
impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.program {
            Program::Image(image) => f.write_str(image),
            Program::Command(argv) => f.write_str(&shell_words::join(
                argv.iter().map(|word| word.to_string_lossy()),
            )),
        }
    }
}
