//! `Windowed` and `split_reduce`, in process. The crate `crash-test` runs them as a server.

mod window_cap;
mod window_clock;
mod window_conversion;
mod window_damage;
mod window_delivery;
mod window_event_time;
mod window_format;
mod window_full;
mod window_intake;
mod window_jobs;
mod window_permissions;
mod window_rig;
mod window_rules;
mod window_stop;
mod window_upgrade;
