//! No files of a crate import each other in a circle. Between crates, the compiler sees to that.
//!
//! A re-export is not an import. A name counts as a use of the file that defines it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// A module's path from the crate's root, or a path as written in the source.
type Segments = Vec<String>;
type Edges = BTreeSet<(Segments, Segments)>;

/// One source file.
#[derive(Default)]
struct Module {
    /// What each name from a `use` stands for.
    imports: BTreeMap<String, Segments>,
    /// Every path that the file mentions outside its re-exports and its tests.
    mentions: Vec<Segments>,
}

struct Crate(BTreeMap<Segments, Module>);

impl Module {
    fn parse(source: &str) -> Self {
        let mut module = Self::default();
        for item in syn::parse_file(source).unwrap().items {
            match item {
                Item::Use(item) => {
                    let is_import = matches!(item.vis, Visibility::Inherited);
                    module.add_use(&item.tree, Vec::new(), is_import);
                }
                Item::Mod(item) if item.content.is_none() || item.ident == "tests" => {}
                other => module.add_mentions(other.into_token_stream()),
            }
        }
        // A lower-case word on its own is a variable or a field far more often than an import.
        module
            .mentions
            .retain(|path| path.len() > 1 || path[0].starts_with(char::is_uppercase));
        module.mentions.sort();
        module.mentions.dedup();
        module
    }

    fn add_use(&mut self, tree: &UseTree, mut path: Segments, is_import: bool) {
        let (ident, alias) = match tree {
            UseTree::Path(step) => {
                path.push(step.ident.to_string());
                return self.add_use(&step.tree, path, is_import);
            }
            UseTree::Group(group) => {
                for tree in &group.items {
                    self.add_use(tree, path.clone(), is_import);
                }
                return;
            }
            UseTree::Glob(_) => return self.mentions.push(path),
            UseTree::Name(name) => (&name.ident, None),
            UseTree::Rename(rename) => (&rename.ident, Some(rename.rename.to_string())),
        };
        if ident != "self" {
            path.push(ident.to_string());
        }
        if is_import {
            self.mentions.push(path.clone());
        }
        let name = alias.unwrap_or_else(|| path.last().unwrap().clone());
        self.imports.insert(name, path);
    }

    /// Reads tokens and not syntax, so that it also sees into macros.
    fn add_mentions(&mut self, tokens: TokenStream) {
        let mut colons = 0;
        for token in tokens {
            match &token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(ident) if colons == 2 => {
                    self.mentions.last_mut().unwrap().push(ident.to_string());
                }
                TokenTree::Ident(ident) => self.mentions.push(vec![ident.to_string()]),
                TokenTree::Group(group) => self.add_mentions(group.stream()),
                _ => {}
            }
            colons = 0;
        }
    }
}

impl Crate {
    /// Reads the crate whose source is in `root`.
    fn read(root: &Path) -> Self {
        let mut modules = BTreeMap::new();
        for entry in walkdir::WalkDir::new(root) {
            let path = entry.unwrap().into_path();
            if path.extension().is_none_or(|extension| extension != "rs")
                || path == Path::new("src/main.rs")
            {
                continue;
            }
            let relative = path.strip_prefix(root).unwrap().with_extension("");
            let mut name: Segments = relative
                .iter()
                .map(|part| part.to_str().unwrap().to_owned())
                .collect();
            name.pop_if(|last| last == "mod" || last == "lib");
            modules.insert(
                name,
                Module::parse(&std::fs::read_to_string(&path).unwrap()),
            );
        }
        Self(modules)
    }

    /// Follows `path` from the module `from`, and returns the module that defines what it names.
    fn resolve(&self, from: &[String], path: &[String]) -> Segments {
        let Some((first, rest)) = path.split_first() else {
            return from.to_vec();
        };
        let child = [from, std::slice::from_ref(first)].concat();
        let import = self.0[from].imports.get(first);
        match (first.as_str(), import) {
            ("crate", _) => self.resolve(&[], rest),
            ("super", _) => self.resolve(&from[..from.len() - 1], rest),
            ("self", _) => self.resolve(from, rest),
            _ if self.0.contains_key(&child) => self.resolve(&child, rest),
            (_, Some(target)) if target[0] != *first => {
                self.resolve(from, &[target, rest].concat())
            }
            _ => from.to_vec(),
        }
    }

    /// Which module uses which. Each use counts between the two entries of the folder that holds both files.
    fn edges(&self) -> Edges {
        let mut edges = Edges::new();
        for (user, module) in self.0.iter().filter(|(name, _)| !name.is_empty()) {
            for path in &module.mentions {
                let used = self.resolve(user, path);
                // A crate's root only declares modules and re-exports.
                if used != *user && !used.is_empty() {
                    let shared = user.iter().zip(&used).take_while(|(a, b)| a == b).count();
                    let entry = |name: &Segments| name.iter().take(shared + 1).cloned().collect();
                    edges.insert((entry(user), entry(&used)));
                }
            }
        }
        edges
    }
}

/// Returns the edges that are part of a circle.
fn circular(edges: &Edges) -> Vec<String> {
    let mut uses: BTreeMap<&Segments, Vec<&Segments>> = BTreeMap::new();
    for (user, used) in edges {
        uses.entry(user).or_default().push(used);
    }
    let reaches = |start: &Segments, goal: &Segments| {
        let mut seen = BTreeSet::from([start]);
        let mut stack = vec![start];
        while let Some(module) = stack.pop() {
            let next = uses.get(module).into_iter().flatten().copied();
            stack.extend(next.filter(|used| seen.insert(used)));
        }
        seen.contains(goal)
    };
    let in_circle = edges.iter().filter(|(user, used)| reaches(used, user));
    in_circle
        .map(|(user, used)| format!("{} uses {}", user.join("::"), used.join("::")))
        .collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let crates = std::fs::read_dir("crates")
        .unwrap()
        .map(|entry| entry.unwrap().path().join("src"));
    let mut circles = BTreeMap::new();
    for root in crates.chain(["src".into()]) {
        circles.insert(root.clone(), circular(&Crate::read(&root).edges()));
    }
    circles.retain(|_, edges| !edges.is_empty());
    assert!(circles.is_empty(), "{circles:#?}");
}

#[test]
fn no_stage_of_a_job_imports_another() {
    let is_stage = |name: &Segments| name.len() == 3 && name[..2] == ["job", "stages"];
    let source = Crate::read(Path::new("crates/build/src"));
    assert_eq!(source.0.keys().filter(|name| is_stage(name)).count(), 5);
    let mut edges = source.edges();
    edges.retain(|(user, used)| is_stage(user) && is_stage(used));
    assert!(edges.is_empty(), "{edges:#?}");
}

#[test]
fn a_circle_is_seen_through_a_re_export_and_inside_a_macro() {
    let files = [
        ("", ""),
        ("shop", "mod cart; mod till; pub use cart::Cart;"),
        (
            "shop/cart",
            "pub struct Cart; fn f() { println!(\"{}\", super::till::total()); }",
        ),
        ("shop/till", "use super::Cart; pub fn total() {}"),
    ];
    let modules = files.map(|(name, source)| {
        let name = name.split_terminator('/').map(str::to_owned).collect();
        (name, Module::parse(source))
    });
    assert_eq!(
        circular(&Crate(modules.into()).edges()),
        ["shop::cart uses shop::till", "shop::till uses shop::cart"]
    );
}
