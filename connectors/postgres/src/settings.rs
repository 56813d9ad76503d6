//! Reads the database's URL, and those of psql's variables that make a connection safer.

use std::error::Error as _;
use std::{env, path::PathBuf};

use tokio_postgres::Config;
use tokio_postgres::config::{ChannelBinding, SslMode};

/// Variables with which psql makes a check that this sink cannot, and the values that ask for none.
const UNSUPPORTED: [(&str, &[&str]); 8] = [
    ("PGGSSENCMODE", &["disable", "prefer"]),
    ("PGREQUIREAUTH", &[]),
    ("PGREQUIREPEER", &[]),
    ("PGSERVICE", &[]),
    ("PGSSLCERTMODE", &["disable", "allow"]),
    ("PGSSLCRL", &[]),
    ("PGSSLCRLDIR", &[]),
    ("PGSSLMINPROTOCOLVERSION", &["TLSv1", "TLSv1.1", "TLSv1.2"]),
];

pub(crate) struct Settings {
    pub(crate) config: Config,
    /// The only certificates to trust, in place of the system's.
    pub(crate) root_file: Option<PathBuf>,
}

impl Settings {
    pub(crate) fn from_env(name: &str) -> Result<Self, String> {
        let url = variable(name).ok_or(format!("set {name} to postgres://USER@HOST/DATABASE"))?;
        Self::new(name, &url)
    }

    /// `source` is what an error calls the URL.
    pub(crate) fn new(source: &str, url: &str) -> Result<Self, String> {
        let mut config = parse(url.trim()).map_err(|error| format!("{source}: {error}"))?;
        refuse_unsupported()?;

        // As in psql, a variable applies where the URL has left the default.
        let root = variable("PGSSLROOTCERT");
        let trusts_system = root.as_deref() == Some("system");
        let is_tls_required = requires("PGSSLMODE")?
            || variable("PGREQUIRESSL").is_some_and(|value| value.starts_with('1'))
            || trusts_system;
        if is_tls_required && config.get_ssl_mode() == SslMode::Prefer {
            config.ssl_mode(SslMode::Require);
        }
        if requires("PGCHANNELBINDING")? && config.get_channel_binding() == ChannelBinding::Prefer {
            config.channel_binding(ChannelBinding::Require);
        }

        let root_file = root.map(PathBuf::from).or_else(|| psql_file("root.crt"));
        let root_file = root_file.filter(|_| !trusts_system);
        Ok(Self { config, root_file })
    }
}

/// No error may quote the URL, since any part of one that is malformed could be the password.
fn parse(url: &str) -> Result<Config, String> {
    let is_url = url.starts_with("postgres://") || url.starts_with("postgresql://");
    if let Some((before, after)) = url.split_once('@').filter(|_| is_url) {
        let query = before.split_once('?').unwrap_or_default().1;
        if after.contains('@') || query.contains('=') {
            return Err("write each `@` as %40, except the one before the host".into());
        }
    }
    if url.contains("sslrootcert=") {
        return Err("leave out sslrootcert, and set PGSSLROOTCERT to its value".into());
    }
    // tokio-postgres does not know these modes, and here `require` checks all that they do.
    let url = url
        .replace("sslmode=verify-full", "sslmode=require")
        .replace("sslmode=verify-ca", "sslmode=require");
    let config = url.parse::<Config>().map_err(|error| {
        let cause = error.source().map(ToString::to_string).unwrap_or_default();
        let is_safe_to_show =
            cause.starts_with("invalid value for option") || (is_url && !url.contains("password="));
        if is_safe_to_show {
            return cause;
        }
        "it must be postgres://USER:PASSWORD@HOST/DATABASE or `key=value` pairs, with no `jdbc:` \
        or quote before it, and only options that tokio-postgres knows"
            .into()
    })?;

    let names = config.get_hosts().len();
    let addresses = config.get_hostaddrs().len();
    let hosts = names.max(addresses);
    let ports = config.get_ports().len();
    if hosts == 0 {
        return Err("it names no host, as postgres://USER@HOST/DATABASE does".into());
    }
    if ![0, hosts].contains(&names.min(addresses)) || ![0, 1, hosts].contains(&ports) {
        return Err("its lists of hosts, ports and addresses differ in length".into());
    }
    Ok(config)
}

fn refuse_unsupported() -> Result<(), String> {
    let refuse = |name: &str| Err(format!("this sink cannot do what {name} asks: remove it"));
    for (name, harmless) in UNSUPPORTED {
        if variable(name).is_some_and(|value| !harmless.contains(&&*value)) {
            return refuse(name);
        }
    }
    psql_file("root.crl").map_or(Ok(()), |_| refuse("~/.postgresql/root.crl"))
}

/// Whether a variable that holds a mode says `require`, or more.
fn requires(name: &str) -> Result<bool, String> {
    match variable(name).as_deref() {
        None | Some("disable" | "allow" | "prefer") => Ok(false),
        Some("require" | "verify-ca" | "verify-full") => Ok(true),
        Some(other) => Err(format!("{name} is `{other}`, not a mode such as `require`")),
    }
}

/// Trims, because a Secret that was made from a file ends in a newline.
fn variable(name: &str) -> Option<String> {
    let value = env::var_os(name)?.to_string_lossy().trim().to_owned();
    (!value.is_empty()).then_some(value)
}

/// A file that psql reads without being told to, if it exists.
fn psql_file(name: &str) -> Option<PathBuf> {
    let file = env::home_dir()?.join(".postgresql").join(name);
    file.exists().then_some(file)
}
