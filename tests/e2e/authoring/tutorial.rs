//! Follows docs/tutorial.md as a reader would.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::support::{Daemon, Kube, Output, Project, control_plane, eventually, repo_path, run, tool};

pub const PAGE: &str = include_str!("../../../docs/tutorial.md");

/// The last step needs a kubelet, so the tests on the node take it.
#[test]
fn the_tutorial_works_as_written() {
    let Some(kube) = tool("helm").and(control_plane()) else { return };
    follow(kube, PAGE.split_once("## 6.").unwrap().0);
}

/// A block whose first line is a comment is the file that it names. In a console block, each line that follows a
/// command is part of its output.
pub fn follow(kube: &Kube, page: &str) {
    let project = Project::offline().through(kube);
    let mut commands = 0;
    for step in page.split("\n## ") {
        let mut _daemon = None::<Daemon>;
        for block in step.split("```").skip(1).step_by(2) {
            let (language, text) = block.split_once('\n').unwrap();
            if language != "console" {
                project.write(text.lines().next().unwrap().split_once(' ').unwrap().1, text);
                continue;
            }
            for session in text.split("$ ").skip(1) {
                let (command, expected) = session.split_once('\n').unwrap();
                let shows_it = |output: &Output| expected.lines().all(|line| output.text().contains(line.trim()));
                commands += 1;
                if let Some(flags) = command.strip_prefix("kubechore serve ") {
                    _daemon = Some(project.serve(&Vec::from_iter(flags.split(' '))));
                } else if command.starts_with("kubectl get") {
                    eventually(command, || shows_it(&enter(&project, command)));
                } else {
                    let output = enter(&project, command).exits(expected.contains("warning:").into());
                    assert!(shows_it(&output), "{command} printed:\n{}", output.text());
                }
            }
        }
    }
    assert_eq!(commands, page.matches("\n$ ").count().max(1));
}

fn enter(project: &Project, line: &str) -> Output {
    let like = project.command(&[]);
    let programs = [PathBuf::from(like.get_program()), tool("kubectl").unwrap(), tool("helm").unwrap()];
    let path = std::env::join_paths(programs.iter().filter_map(|program| program.parent()).chain([Path::new("/bin")]));
    let mut shell = Command::new("bash");
    shell.args(["-o", "pipefail", "-c", line]).current_dir(project.path("")).env_clear();
    shell.envs(like.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("PATH", path.unwrap());
    run(shell.env("CHECKOUT", repo_path("")).env("IMAGE", "localhost/kubechore"))
}
