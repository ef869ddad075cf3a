//! Follows the manual's pages as a reader would.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::support::{Daemon, Kube, Output, Project, control_plane, eventually, free_port, repo_path, run, tool};

/// A reader repeats these until they show what the page says.
const LOOKS: [&str; 5] =
    ["kubechore state get", "kubectl get", "kubechore status", "kubechore runs", "--dry-run=server"];

pub fn page(name: &str) -> String {
    fs::read_to_string(repo_path(&format!("docs/{name}.md"))).unwrap()
}

/// What stands before the first section.
pub fn opening(page: &str) -> &str {
    let opening = page.split("\n## ").next().unwrap();
    assert!(opening.contains("```console\n$ "), "the page doesn't open with an example");
    opening
}

pub struct Reader {
    project: Project,
    daemon: Option<Daemon>,
    /// What a page says, and what is typed in its place so that tests can run side by side.
    stand_ins: Vec<(&'static str, String)>,
}

impl Reader {
    pub fn new(kube: &Kube) -> Self {
        let project = Project::on(kube);
        let stand_ins =
            vec![(" ops", format!(" {}", project.namespace)), ("127.0.0.1:9443", format!("127.0.0.1:{}", free_port()))];
        Self { project, daemon: None, stand_ins }
    }

    /// A block that is not a console's names its file in a comment on its first line. In a console block, each line that
    /// follows a command is part of its output. A daemon runs until the end of its section.
    pub fn follow(&mut self, page: &str) {
        let mut commands = 0;
        for section in page.split("\n## ") {
            for block in section.split("```").skip(1).step_by(2) {
                let (language, text) = block.split_once('\n').unwrap();
                if language != "console" {
                    self.project.write(text.lines().next().unwrap().split_once(' ').unwrap().1, text);
                    continue;
                }
                for exchange in format!("\n{text}").split("\n$ ").skip(1) {
                    let (command, expected) = exchange.split_once('\n').unwrap_or((exchange, ""));
                    self.exchange(command, expected);
                    commands += 1;
                }
            }
            self.daemon = None;
        }
        assert_eq!(commands, page.matches("\n$ ").count().max(1));
    }

    fn exchange(&mut self, command: &str, expected: &str) {
        let command = self.stand_ins.iter().fold(command.to_owned(), |line, (said, typed)| line.replace(said, typed));
        let shows_it = |output: &Output| expected.lines().all(|line| output.text().contains(line.trim()));
        if let Some(flags) = command.strip_prefix("kubechore serve ") {
            self.daemon = Some(self.project.serve(&Vec::from_iter(flags.split(' '))));
        } else if LOOKS.iter().any(|look| command.contains(look)) {
            eventually(&format!("{command} to print {expected}"), || shows_it(&self.enter(&command)));
        } else {
            let fails = expected.lines().any(|line| line.starts_with("warning:") || line.starts_with("error"));
            let output = self.enter(&command).exits(fails.into());
            assert!(shows_it(&output), "{command} printed:\n{}", output.text());
        }
    }

    fn enter(&self, line: &str) -> Output {
        let like = self.project.command(&[]);
        let programs = [Some(PathBuf::from(like.get_program())), tool("kubectl"), tool("helm")];
        let folders = programs.iter().flatten().filter_map(|program| program.parent());
        let path = std::env::join_paths(folders.chain(["/bin", "/usr/bin"].map(Path::new))).unwrap();
        let url = self.daemon.as_ref().map(|daemon| daemon.api.url.as_str());
        let line = url.map_or(line.into(), |url| line.replace("http://127.0.0.1:8080", url));
        let mut shell = Command::new("bash");
        shell.args(["-o", "pipefail", "-c", &line]).current_dir(self.project.path("")).env_clear();
        shell.envs(like.get_envs().filter_map(|(name, value)| Some((name, value?)))).env("PATH", path);
        shell.envs(url.iter().flat_map(|url| [("KUBECHORE_SERVER", *url), ("KUBECHORE_TOKEN", Daemon::TOKEN)]));
        run(shell.env("CHECKOUT", repo_path("")).env("IMAGE", "localhost/kubechore"))
    }
}

/// The last step needs a kubelet, so the tests on the node take it.
#[test]
fn the_tutorial_works_as_written() {
    let Some(kube) = control_plane() else { return };
    Reader::new(kube).follow(page("tutorial").split_once("## 6.").unwrap().0);
}

/// Those on installing need a kubelet too.
#[test]
fn each_task_page_opens_with_an_example_that_works() {
    let Some(kube) = tool("curl").and(tool("openssl")).and(control_plane()) else { return };
    for name in ["cookbook", "testing", "brakes", "state", "operators", "admission", "hooks"] {
        println!("docs/{name}.md");
        Reader::new(kube).follow(opening(&page(name)));
    }
}

#[test]
fn the_readmes_wrong_edit_is_stopped_and_undone_and_whoever_is_on_call_can_do_the_same() {
    let Some(kube) = control_plane() else { return };
    kube.api("namespaces", "").create(json!({"metadata": {"name": "carts"}}));
    let carts = kube.api("configmaps", "carts");
    for number in 1..=5 {
        carts.create(json!({"metadata": {"name": format!("cart-{number}")}}));
    }
    let readme = fs::read_to_string(repo_path("README.md")).unwrap();
    let story = readme.split("\n## ").find(|section| section.starts_with("A wrong edit")).unwrap();
    let mut reader = Reader::new(kube);
    reader.follow(story);
    assert!((1..=5).all(|number| carts.get(&format!("cart-{number}")).is_some()));

    reader.project.cli(&["resume", "tidy", "--server=127.0.0.1:1"]).success();
    let daemon = reader.daemon.insert(reader.project.serve(&[]));
    assert_eq!(daemon.run("tidy", "").json()["error"]["kind"], "LimitExceeded");
    reader.follow(opening(&page("on-call")));
    assert!((1..=5).all(|number| carts.get(&format!("cart-{number}")).is_some()));
}

#[test]
fn every_link_leads_to_a_file_and_a_heading_and_the_readme_lists_every_page() {
    let pages = ["docs", "docs/scripts"].iter().flat_map(|folder| repo_path(folder).read_dir().unwrap());
    let pages = pages.map(|entry| entry.unwrap().path()).filter(|path| path.extension().is_some_and(|it| it == "md"));
    let readme = repo_path("README.md");
    for page in pages.chain([readme.clone()]) {
        let name = page.strip_prefix(repo_path("")).unwrap().display();
        assert!(page == readme || fs::read_to_string(&readme).unwrap().contains(&format!("({name})")), "{name}");
        let text = fs::read_to_string(&page).unwrap();
        let prose: String = text.split("```").step_by(2).flat_map(|part| part.split('`').step_by(2)).collect();
        let links = prose.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.starts_with("https://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            assert!(target.exists() && (anchor.is_empty() || has_heading(&target, anchor)), "{name} links to {link}");
        }
    }
}

fn has_heading(page: &Path, anchor: &str) -> bool {
    let as_anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase();
        words.replace(' ', "-").replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    fs::read_to_string(page).unwrap().lines().any(|line| line.starts_with('#') && as_anchor(line) == anchor)
}
