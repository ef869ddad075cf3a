//! The built binary against a real etcd and kube-apiserver. One test binary keeps linking short.

mod admission;
mod api;
mod architecture;
mod authoring;
mod chart;
mod connecting;
mod console;
mod cookbook;
mod daemon;
mod demo;
mod embedded;
mod faults;
mod fleet;
mod manifests;
#[cfg(target_os = "linux")]
mod manual;
mod node;
mod offline;
mod released;
mod reload;
mod support;
#[cfg(target_os = "linux")]
mod teams;
