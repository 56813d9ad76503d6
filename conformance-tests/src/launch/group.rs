//! Who is left in a process group.

use std::fs;

use nix::unistd::Pid;

/// Whether `/proc` shows that the group has only dead members. They stay in it for ever where
/// PID 1 does not reap, as in many containers.
pub(super) fn is_dead(group: Pid) -> bool {
    let Ok(processes) = fs::read_dir("/proc") else {
        return false;
    };
    let group = group.to_string();
    let mut members = (processes.flatten())
        .filter_map(|process| fs::read(process.path().join("stat")).ok())
        .filter_map(|stat| liveness(&String::from_utf8_lossy(&stat), &group))
        .peekable();
    members.peek().is_some() && members.all(|live| !live)
}

/// Whether the process with this `stat` file lives, if it is in the group.
fn liveness(stat: &str, group: &str) -> Option<bool> {
    // The name before these fields may hold anything.
    let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
    let (state, its_group, threads) = (fields[0], *fields.get(2)?, *fields.get(17)?);
    // The state is the first thread's, which others may outlive.
    (its_group == group).then_some(!matches!((state, threads), ("Z" | "X", "0" | "1")))
}

#[cfg(all(test, target_os = "linux"))]
mod tests {
    use std::{os::unix::process::CommandExt, process::Command};

    use nix::sys::wait::{Id, WaitPidFlag, waitid};

    use super::*;

    #[test]
    fn a_member_that_nobody_has_reaped_is_dead() {
        let mut child = Command::new("sleep")
            .arg("1000")
            .process_group(0)
            .spawn()
            .unwrap();
        let group = Pid::from_raw(child.id().try_into().unwrap());
        let before = is_dead(group);
        child.kill().unwrap();
        waitid(Id::Pid(group), WaitPidFlag::WEXITED | WaitPidFlag::WNOWAIT).unwrap();
        assert_eq!((before, is_dead(group)), (false, true));
        child.wait().unwrap();
    }
}
