//! Follows docs/tutorial.md as a reader would.

use crate::support::{Daemon, Kube, Output, Project, control_plane, eventually};

/// A block whose first line is a comment is the file that it names. In a console block, each line that follows a
/// command is part of its output.
#[test]
fn the_tutorial_works_as_written() {
    let Some(kube) = control_plane() else { return };
    let project = Project::offline().through(kube);
    let (mut daemon, mut commands) = (None::<Daemon>, 0);
    for block in include_str!("../../../docs/tutorial.md").split("```").skip(1).step_by(2) {
        let (language, text) = block.split_once('\n').unwrap();
        if language != "console" {
            project.write(text.lines().next().unwrap().split_once(' ').unwrap().1, text);
            continue;
        }
        for session in text.split("$ ").skip(1) {
            let (command, expected) = session.split_once('\n').unwrap();
            let words: Vec<&str> = command.split(' ').map(|word| word.trim_matches('"')).collect();
            let shows_it = |output: &Output| expected.lines().all(|line| output.text().contains(line.trim()));
            commands += 1;
            match (words.as_slice(), &daemon) {
                (["kubechore", "serve", flags @ ..], _) => daemon = Some(project.serve(flags)),
                (["kubectl", "get", ..], Some(_)) => {
                    eventually(command, || Some(enter(&project, kube, &words)).filter(shows_it));
                }
                _ => {
                    let output = enter(&project, kube, &words).exits(expected.contains("warning:").into());
                    assert!(shows_it(&output), "{command} printed:\n{}", output.text());
                }
            }
        }
    }
    assert!(commands > 10 && daemon.is_some());
}

fn enter(project: &Project, kube: &Kube, words: &[&str]) -> Output {
    match words {
        ["kubechore", args @ ..] => project.cli(args),
        ["kubectl", args @ ..] => kube.kubectl(args),
        _ => panic!("the tutorial uses another program: {words:?}"),
    }
}
