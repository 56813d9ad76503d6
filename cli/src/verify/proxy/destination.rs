//! The value of `--proxy`.

use std::str::FromStr;

use crate::verify::placeholders::is_in_a_name;

#[derive(Debug, Clone)]
pub(in crate::verify) struct Destination {
    pub(in crate::verify) name: Option<String>,
    /// `HOST:PORT`.
    pub(super) address: String,
    /// Whether it speaks HTTP/1, without TLS.
    pub(in crate::verify) is_http: bool,
}

impl Destination {
    /// What stands for its proxy's address in `--env` and in the command.
    pub(in crate::verify) fn placeholder(&self) -> String {
        match &self.name {
            Some(name) => format!("{{{{proxy:{name}}}}}"),
            None => "{{proxy}}".to_owned(),
        }
    }
}

impl FromStr for Destination {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (name, text) = match text.split_once('=') {
            Some((name, rest)) if !name.is_empty() && name.chars().all(is_in_a_name) => {
                (Some(name.to_owned()), rest)
            }
            Some((start, _)) if !start.contains(':') => {
                return Err("a proxy's name has only ASCII letters, digits and `_-.`");
            }
            _ => (None, text),
        };
        let (address, is_http) = match text.split_once("://") {
            None => (text, false),
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("http") => {
                (rest.strip_suffix('/').unwrap_or(rest), true)
            }
            Some(_) => {
                return Err(
                    "the proxy speaks only plain HTTP. For TLS or any other protocol, \
                            write HOST:PORT, and it passes the bytes on",
                );
            }
        };
        if address.contains(['/', '@', '?']) {
            return Err(
                "expected only the host and the port. The rest of the URL goes in \
                        --env, as in URL=http://{{proxy}}/path",
            );
        }
        let port = address.rsplit_once(':').filter(|_| !address.ends_with(']'));
        let address = match port {
            Some((host, port)) if !host.is_empty() && port.parse::<u16>().is_ok() => address.into(),
            None if is_http && !address.is_empty() => format!("{address}:80"),
            _ => return Err("expected HOST:PORT, or http://HOST:PORT"),
        };
        Ok(Self {
            name,
            address,
            is_http,
        })
    }
}
