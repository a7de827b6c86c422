//! The manual's reference pages, made from the code that they describe.

use clap::CommandFactory;
use serde_json::Value;

use super::Cli;
use crate::channel::site::Status;
use crate::inspect::audit::Code;
use crate::project::{PublishFile, Settings};

fn page(title: &str, name: &str, lines: &[String]) -> String {
    format!(
        "<!-- Written by `nightwheel generate reference {name}`. -->\n# {title}\n{}\n",
        lines.join("\n")
    )
}

fn cell(text: &str) -> String {
    text.replace('\n', " ").replace('|', "\\|")
}

fn options(command: &clap::Command) -> Vec<String> {
    let row = |argument: &clap::Arg| {
        let value = argument.get_value_names().map_or_else(
            || argument.get_id().as_str().to_uppercase(),
            |names| names[0].to_string(),
        );
        let name = match (argument.get_long(), argument.get_action().takes_values()) {
            (Some(long), true) => format!("--{long} {value}"),
            (Some(long), false) => {
                format!(
                    "{}--{long}",
                    argument
                        .get_short()
                        .map(|short| format!("-{short}, "))
                        .unwrap_or_default()
                )
            }
            (None, _) => value,
        };
        let choices: Vec<_> = argument
            .get_possible_values()
            .iter()
            .filter(|_| argument.get_action().takes_values())
            .map(|choice| format!("`{}`", choice.get_name()))
            .collect();
        let extras = [
            (!choices.is_empty()).then(|| format!("One of {}", choices.join(", "))),
            argument
                .get_default_values()
                .first()
                .map(|default| format!("Default: `{}`", default.to_string_lossy())),
            argument
                .get_env()
                .map(|variable| format!("Variable: `{}`", variable.to_string_lossy())),
        ];
        let parts: Vec<_> = argument
            .get_help()
            .map(ToString::to_string)
            .into_iter()
            .chain(extras.into_iter().flatten())
            .collect();
        format!("| `{}` | {} |", cell(&name), cell(&parts.join(". ")))
    };
    let rows: Vec<_> = command.get_arguments().map(row).collect();
    (!rows.is_empty())
        .then(|| "\n| option | meaning |\n|---|---|".to_owned())
        .into_iter()
        .chain(rows)
        .collect()
}

/// `schema publish|recipe|status`
pub(super) fn usage(command: &clap::Command) -> String {
    let choices = |argument: &clap::Arg| {
        Vec::from_iter(
            argument
                .get_possible_values()
                .iter()
                .map(|choice| choice.get_name().to_owned()),
        )
        .join("|")
    };
    Vec::from_iter(
        [command.get_name().to_owned()]
            .into_iter()
            .chain(command.get_positionals().map(choices)),
    )
    .join(" ")
}

pub(super) fn commands() -> String {
    let cli = Cli::command();
    let mut lines = vec![format!(
        "\nResults go to standard output, and all else to standard error. {}",
        cli.get_after_help().unwrap_or_default()
    )];
    lines.extend(options(&cli));
    for command in cli.get_subcommands() {
        lines.push(format!(
            "\n## {}\n\n{}.",
            command.get_name(),
            command.get_about().unwrap_or_default()
        ));
        lines.extend(options(command));
        lines.extend(command.get_subcommands().map(|inner| {
            format!(
                "\n`{}`: {}.",
                usage(inner),
                inner.get_about().unwrap_or_default()
            )
        }));
    }
    page("Commands", "commands", &lines)
}

/// The definition that a property refers to, directly, in an array or as an option.
fn definition<'a>(property: &'a Value, root: &'a Value) -> &'a Value {
    let inner = [property, &property["items"], &property["anyOf"][0]]
        .into_iter()
        .find_map(|place| place["$ref"].as_str());
    inner
        .and_then(|reference| root.pointer(reference.trim_start_matches('#')))
        .unwrap_or(property)
}

fn keys(table: &Value, root: &Value, path: &str, lines: &mut Vec<String>) {
    let properties = table["properties"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, property)| (key, property, definition(property, root)));
    let (tables, plain): (Vec<_>, Vec<_>) = properties.partition(|(.., inner)| {
        inner["properties"]
            .as_object()
            .is_some_and(|keys| !keys.is_empty())
    });
    lines.push("\n| key | meaning |\n|---|---|".into());
    for (key, property, inner) in plain {
        let listed = inner["enum"].as_array().into_iter().flatten().chain(
            inner["oneOf"]
                .as_array()
                .into_iter()
                .flatten()
                .flat_map(|choice| {
                    choice["enum"]
                        .as_array()
                        .into_iter()
                        .flatten()
                        .chain(choice.get("const"))
                }),
        );
        let choices: Vec<_> = listed
            .filter_map(Value::as_str)
            .map(|choice| format!("`{choice}`"))
            .collect();
        let default = property.get("default").filter(|default| {
            default.as_bool() == Some(true) || default.as_u64() > Some(0) || default.is_string()
        });
        let parts = [
            property["description"].as_str().map(cell),
            (!choices.is_empty()).then(|| format!("One of {}.", choices.join(", "))),
            default.map(|default| format!("Default: `{default}`.")),
        ];
        lines.push(format!(
            "| `{key}` | {} |",
            Vec::from_iter(parts.into_iter().flatten()).join(" ")
        ));
    }
    for (key, property, inner) in tables
        .into_iter()
        .filter(|(key, ..)| *key != "resources" || path == "build.")
    {
        lines.push(if property["items"].is_object() {
            format!("\n### `[[{path}{key}]]`")
        } else {
            format!("\n### `[{path}{key}]`")
        });
        keys(inner, root, &format!("{path}{key}."), lines);
    }
}

pub(super) fn config() -> String {
    let mut lines = vec![
        "\nRelative paths are from the file that holds them. A key that takes a list also takes one string. Times are written like `90s`, `2h` and `7d`.".into(),
        "`[[test]]` and `[[check]]` take the `resources` of `[build]` too. `nightwheel generate schema` prints each file's JSON Schema.".into(),
    ];
    for (name, schema) in [
        ("publish.toml", schemars::schema_for!(PublishFile)),
        ("recipe.toml", schemars::schema_for!(Settings)),
        ("status.json", schemars::schema_for!(Status)),
    ] {
        lines.push(format!("\n## {name}"));
        keys(schema.as_value(), schema.as_value(), "", &mut lines);
    }
    page("Keys of the config files and status.json", "config", &lines)
}

pub(super) fn findings() -> String {
    let head = "\nThe codes are stable. [Proving tags](tags.md) says how a finding affects publishing.\n\n| code | severity | meaning | fix |\n|---|---|---|---|";
    let row = |code: &Code| {
        format!(
            "| `{}` | {} | {} | {} |",
            code.as_str(),
            format!("{:?}", code.usual_severity()).to_lowercase(),
            code.meaning(),
            code.fix()
        )
    };
    page(
        "Findings",
        "findings",
        &Vec::from_iter(
            [head.to_owned()]
                .into_iter()
                .chain(Code::ALL.iter().map(row)),
        ),
    )
}
