//! Which cases run, and which are expected to fail.

use std::io::{self, Read};
use std::{fs::File, path::Path};

use encoding_rs_io::DecodeReaderBytes;
use wildmatch::WildMatch;

use super::error::{Cause, Error};
use super::options::Check;
use crate::case::{Case, Profile};
use crate::cases;

const MAX_PATTERNS_FILE: u64 = 1 << 20;

pub(super) struct Choice {
    pub(super) case: &'static Case,
    pub(super) skipped_by_name: bool,
    pub(super) known_failing: bool,
}

impl Check {
    /// The cases that the profile and the patterns select, in order. It starts nothing.
    pub fn cases(&self) -> Result<Vec<&'static Case>, Error> {
        let selected = self.select().map_err(Error)?.into_iter();
        let kept = selected.filter(|choice| !choice.skipped_by_name);
        Ok(kept.map(|choice| choice.case).collect())
    }

    pub(super) fn select(&self) -> Result<Vec<Choice>, Cause> {
        let flag = |name: &str, patterns: &[String]| {
            let given = patterns
                .iter()
                .map(|pattern| (name.to_owned(), pattern.clone()));
            self.matches(given.collect())
        };
        let only = flag("--only", &self.only)?;
        let skip = flag("--skip", &self.skip)?;
        let listed = self.known_failing.as_deref().map(patterns_in).transpose()?;
        let known = self.matches(listed.unwrap_or_default())?;
        Ok(cases::all()
            .filter(|case| self.has(case) && (only.is_empty() || only.contains(&case.id)))
            .map(|case| Choice {
                case,
                skipped_by_name: skip.contains(&case.id),
                known_failing: known.contains(&case.id),
            })
            .collect())
    }

    /// Why the case will not be run.
    pub(super) fn reason_to_skip(&self, choice: &Choice) -> Option<String> {
        if choice.skipped_by_name {
            return Some("left out by --skip".to_owned());
        }
        let role = choice.case.role()?;
        (!self.checked_roles().contains(&role)).then(|| format!("{role} is not in --roles"))
    }

    fn has(&self, case: &Case) -> bool {
        self.profile == Profile::Sdk || case.profile == Profile::Sink
    }

    /// The ids that the patterns match. Each comes with where it was given.
    fn matches(&self, patterns: Vec<(String, String)>) -> Result<Vec<&'static str>, Cause> {
        let mut ids = Vec::new();
        for (origin, pattern) in patterns {
            let stem = pattern.trim().trim_end_matches('/');
            let globs = [stem, &format!("{stem}/*")].map(WildMatch::new);
            let (ours, others): (Vec<_>, Vec<_>) = cases::all()
                .filter(|case| globs.iter().any(|glob| glob.matches(case.id)))
                .partition(|case| self.has(case));
            if ours.is_empty() {
                let hint = match others[..] {
                    [] => "`udsink check --list` shows the ids",
                    _ => "it needs `--profile sdk`",
                };
                return Err(Cause::NoMatch {
                    origin,
                    pattern,
                    hint,
                });
            }
            ids.extend(ours.iter().map(|case| case.id));
            ids.sort_unstable();
            ids.dedup();
        }
        Ok(ids)
    }
}

fn patterns_in(file: &Path) -> Result<Vec<(String, String)>, Cause> {
    let mut bytes = Vec::new();
    let read = File::open(file).and_then(|file| {
        let mut text = DecodeReaderBytes::new(file).take(MAX_PATTERNS_FILE);
        text.read_to_end(&mut bytes)?;
        match text.limit() {
            0 => Err(io::Error::other("a list of cases can be 1 MiB at most")),
            _ => Ok(()),
        }
    });
    read.map_err(|cause| Cause::Open {
        path: file.to_owned(),
        cause,
    })?;

    let mut patterns = Vec::new();
    for (line, number) in String::from_utf8_lossy(&bytes).lines().zip(1..) {
        let origin = format!("{}, line {number}", file.display());
        // With bare CRs for line ends, a comment would otherwise hide the rest of the file.
        let bare = line.split('\r').filter_map(|line| line.split('#').next());
        let given = (bare.map(|text| text.trim_start_matches('\u{feff}').trim()))
            .filter(|pattern| !pattern.is_empty());
        patterns.extend(given.map(|pattern| (origin.clone(), pattern.to_owned())));
    }
    Ok(patterns)
}
