//! The vocabulary of the end-to-end tests. Everything blocks, and panics where a test can't go on.
//!
//! ```ignore
//! let Some(kube) = control_plane() else { return };
//! let project = Project::on(kube);
//! project.chore("stamp", "triggers: …", "kube(…).patch(…)");
//! let daemon = project.serve(&[]);
//! let maps = kube.api("configmaps", &project.namespace);
//! maps.create(json!({"metadata": {"name": "a"}}));
//! eventually("the stamp", || maps.get("a")?["data"].get("seen").cloned());
//! ```

mod client;
mod control_plane;
mod daemon;
mod kube;
mod mock;
#[cfg(target_os = "linux")]
mod node;
pub mod pki;
mod process;
mod project;
mod proxy;
mod tools;
mod wait;

pub use self::client::{Client, RUNTIME, Response};
pub use self::control_plane::{ControlPlane, control_plane, private_control_plane};
pub use self::daemon::Daemon;
pub use self::kube::{Api, Kube, yaml_documents};
pub use self::mock::{Mock, Reply, Request};
#[cfg(target_os = "linux")]
pub use self::node::{Node, node};
pub use self::process::{Output, Process, free_port, run};
pub use self::project::{Project, repo_path};
pub use self::proxy::{Mishap, Proxy};
pub use self::tools::{skip, tool};
pub use self::wait::{PATIENCE, eventually, eventually_eq};
