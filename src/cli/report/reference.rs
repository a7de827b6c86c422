//! The manual's reference pages and the man page, made from the code that they describe.

use std::io::{self, Write};

use clap::{Arg, Command};
use nightwheel_build::config::{PublishFile, RecipeSettings};
use nightwheel_channel::site::Status;
use nightwheel_package::audit::{Code, Severity};
use serde_json::Value;

fn page(title: &str, name: &str, lines: &[String]) -> String {
    let body = lines.join("\n");
    format!("<!-- Written by `nightwheel generate reference {name}`. -->\n# {title}\n{body}\n")
}

/// Escapes text for a cell of a Markdown table.
fn cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|")
}

fn one_of<'a>(choices: impl Iterator<Item = &'a str>) -> Option<String> {
    let choices: Vec<_> = choices.map(|choice| format!("`{choice}`")).collect();
    (!choices.is_empty()).then(|| format!("One of {}", choices.join(", ")))
}

fn option_row(argument: &Arg) -> String {
    let takes_value = argument.get_action().takes_values();
    let value = match argument.get_value_names() {
        Some(names) => names[0].to_string(),
        None => argument.get_id().as_str().to_uppercase(),
    };
    let name = match (argument.get_short(), argument.get_long()) {
        (_, None) => value,
        (_, Some(long)) if takes_value => format!("--{long} {value}"),
        (Some(short), Some(long)) => format!("-{short}, --{long}"),
        (None, Some(long)) => format!("--{long}"),
    };
    let mut sentences = Vec::from_iter(argument.get_help().map(ToString::to_string));
    if takes_value {
        let choices = argument.get_possible_values();
        sentences.extend(one_of(
            choices.iter().map(clap::builder::PossibleValue::get_name),
        ));
    }
    if let Some(default) = argument.get_default_values().first() {
        sentences.push(format!("Default: `{}`", default.to_string_lossy()));
    }
    if let Some(variable) = argument.get_env() {
        sentences.push(format!("Variable: `{}`", variable.to_string_lossy()));
    }
    format!("| `{}` | {} |", cell(&name), cell(&sentences.join(". ")))
}

fn option_table(command: &Command) -> Vec<String> {
    let mut lines: Vec<_> = command.get_arguments().map(option_row).collect();
    if !lines.is_empty() {
        lines.insert(0, "\n| option | meaning |\n|---|---|".to_owned());
    }
    lines
}

/// Returns a subcommand's name and choices: `schema publish|recipe|status`.
fn usage(command: &Command) -> String {
    let mut words = vec![command.get_name().to_owned()];
    for argument in command.get_positionals() {
        let choices = argument.get_possible_values();
        let names: Vec<_> = choices
            .iter()
            .map(clap::builder::PossibleValue::get_name)
            .collect();
        words.push(names.join("|"));
    }
    words.join(" ")
}

fn about(command: &Command) -> String {
    command.get_about().unwrap_or_default().to_string()
}

/// docs/commands.md
pub(in crate::cli) fn commands(cli: &Command) -> String {
    let mut lines = vec![format!(
        "\nResults go to standard output, and everything else to standard error. {}",
        cli.get_after_help().unwrap_or_default()
    )];
    lines.extend(option_table(cli));
    for command in cli.get_subcommands() {
        lines.push(format!(
            "\n## {}\n\n{}.",
            command.get_name(),
            about(command)
        ));
        lines.extend(option_table(command));
        for inner in command.get_subcommands() {
            lines.push(format!("\n`{}`: {}.", usage(inner), about(inner)));
        }
    }
    page("Commands", "commands", &lines)
}

/// Returns one man page for all the commands.
pub(in crate::cli) fn man_page(cli: &Command) -> io::Result<Vec<u8>> {
    let mut page = Vec::new();
    let top = clap_mangen::Man::new(cli.clone());
    top.render_title(&mut page)?;
    top.render_name_section(&mut page)?;
    top.render_synopsis_section(&mut page)?;
    top.render_options_section(&mut page)?;
    for command in cli.get_subcommands() {
        let mut options = Vec::new();
        clap_mangen::Man::new(command.clone().disable_help_flag(true))
            .render_options_section(&mut options)?;
        let name = command.get_name().to_uppercase();
        writeln!(page, ".SH \"OPTIONS OF {name}\"\n{}.", about(command))?;
        page.extend(
            String::from_utf8_lossy(&options)
                .replace(".SH OPTIONS\n", "")
                .bytes(),
        );
        for inner in command.get_subcommands() {
            writeln!(page, ".TP\n{}\n{}", usage(inner), about(inner))?;
        }
    }
    writeln!(
        page,
        ".SH \"EXIT STATUS\"\n{}",
        cli.get_after_help().unwrap_or_default()
    )?;
    Ok(page)
}

/// One key of a JSON Schema.
struct SchemaKey<'a> {
    name: &'a str,
    property: &'a Value,
    /// The definition of its type, or of the type of its items.
    definition: &'a Value,
}

impl<'a> SchemaKey<'a> {
    fn all_of(table: &'a Value, root: &'a Value) -> impl Iterator<Item = Self> {
        let properties = table["properties"].as_object().into_iter().flatten();
        properties.map(move |(name, property)| {
            let places = [property, &property["items"], &property["anyOf"][0]];
            let reference = places.into_iter().find_map(|place| place["$ref"].as_str());
            let definition = reference.and_then(|path| root.pointer(path.trim_start_matches('#')));
            Self {
                name,
                property,
                definition: definition.unwrap_or(property),
            }
        })
    }

    fn is_table(&self) -> bool {
        let keys = self.definition["properties"].as_object();
        keys.is_some_and(|keys| !keys.is_empty())
    }

    fn description(&self) -> Option<String> {
        self.property["description"].as_str().map(cell)
    }

    fn row(&self) -> String {
        let items = |list: &'a Value| list.as_array().into_iter().flatten();
        let mut choices: Vec<&Value> = items(&self.definition["enum"]).collect();
        for alternative in items(&self.definition["oneOf"]) {
            choices.extend(items(&alternative["enum"]).chain(alternative.get("const")));
        }
        let mut sentences = Vec::from_iter(self.description());
        if let Some(choices) = one_of(choices.into_iter().filter_map(Value::as_str)) {
            sentences.push(format!("{choices}."));
        }
        // An empty, zero or false default goes without saying.
        let default = &self.property["default"];
        if default.as_bool() == Some(true) || default.as_u64() > Some(0) || default.is_string() {
            sentences.push(format!("Default: `{default}`."));
        }
        format!("| `{}` | {} |", self.name, sentences.join(" "))
    }
}

/// Adds a table's plain keys, and then a section for each table inside it. `path` ends in a dot.
fn add_keys(table: &Value, root: &Value, path: &str, lines: &mut Vec<String>) {
    let (tables, plain): (Vec<_>, Vec<_>) =
        SchemaKey::all_of(table, root).partition(SchemaKey::is_table);
    lines.push("\n| key | meaning |\n|---|---|".into());
    lines.extend(plain.iter().map(SchemaKey::row));
    for key in tables {
        let name = key.name;
        // Tests and checks have the same `resources`, which the page's introduction says.
        if name == "resources" && path != "build." {
            continue;
        }
        lines.push(if key.property["items"].is_object() {
            format!("\n### `[[{path}{name}]]`")
        } else {
            format!("\n### `[{path}{name}]`")
        });
        lines.extend(key.description().map(|text| format!("\n{text}")));
        if name == "test" && table["properties"]["store"].is_object() {
            lines.push(
                "\nThey take the keys of a recipe's `[[test]]`, except `when` and `needs_build`."
                    .into(),
            );
            continue;
        }
        add_keys(key.definition, root, &format!("{path}{name}."), lines);
    }
}

/// docs/config.md
pub(in crate::cli) fn config() -> String {
    let introduction = "
A relative path starts from the file that holds it. A key that takes a list also takes a single string.
Lengths of time are written like `90s`, `2h` and `7d`. `[[test]]` and `[[check]]` take the same `resources` as `[build]`.
`nightwheel generate schema` prints each file's JSON Schema.";
    let mut lines = vec![introduction.to_owned()];
    for (name, schema) in [
        ("publish.toml", schemars::schema_for!(PublishFile)),
        ("recipe.toml", schemars::schema_for!(RecipeSettings)),
        ("status.json", schemars::schema_for!(Status)),
    ] {
        lines.push(format!("\n## {name}"));
        add_keys(schema.as_value(), schema.as_value(), "", &mut lines);
    }
    page("Keys of the config files and status.json", "config", &lines)
}

pub(in crate::cli) fn severity_word(severity: Severity) -> &'static str {
    match severity {
        Severity::Error => "error",
        Severity::Warning => "warning",
    }
}

/// docs/findings.md
pub(in crate::cli) fn findings() -> String {
    let introduction = "
The codes are stable. [The audit and platform tags](tags.md) says how a finding affects publishing.

| code | severity | meaning | fix |
|---|---|---|---|";
    let mut lines = vec![introduction.to_owned()];
    for code in Code::ALL {
        let severity = severity_word(code.usual_severity());
        lines.push(format!(
            "| `{}` | {severity} | {} | {} |",
            code.as_str(),
            code.meaning(),
            code.fix()
        ));
    }
    page("Findings", "findings", &lines)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_key_has_a_meaning() {
        let page = super::config();
        let blank: Vec<_> = page
            .lines()
            .filter(|line| line.ends_with("` |  |"))
            .collect();
        assert!(
            page.contains("| `cron` | When") && blank.is_empty(),
            "{blank:#?}"
        );
    }
}
