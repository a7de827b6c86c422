//! The template engine. The templates are in `templates/`, and are compiled into the program.

use std::sync::LazyLock;

use minijinja::value::{Serde, Value};
use minijinja::{AutoEscape, Environment, Error, UndefinedBehavior};
use nightwheel_core::{ByteSize, Span};
use serde::Serialize;

static ENVIRONMENT: LazyLock<Environment> = LazyLock::new(environment);

/// Renders the template called `name` with the fields of `view`.
pub(super) fn fill(name: &str, view: &impl Serialize) -> Result<String, Error> {
    let template = ENVIRONMENT.get_template(name)?;
    template.render(Value::from(Serde(view)))
}

fn source(name: &str) -> Option<&'static str> {
    Some(match name {
        "badge.svg" => include_str!("templates/badge.svg"),
        "base.html" => include_str!("templates/base.html"),
        "feed.xml" => include_str!("templates/feed.xml"),
        "front.html" => include_str!("templates/front.html"),
        "night.html" => include_str!("templates/night.html"),
        "commands.js" => include_str!("templates/commands.js"),
        "parts.html" => include_str!("templates/parts.html"),
        "picker.js" => include_str!("templates/picker.js"),
        "plots.html" => include_str!("templates/plots.html"),
        "style.css" => include_str!("templates/style.css"),
        _ => return None,
    })
}

fn environment() -> Environment<'static> {
    let mut environment = Environment::new();
    environment.set_loader(|name| Ok(source(name).map(str::to_owned)));
    // A misspelt key is an error, even in an `if`. So a view must not skip a field that is `None`.
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    // The formatter escapes every value in every template, in place of minijinja's own escaping.
    environment.set_auto_escape_callback(|_| AutoEscape::Html);
    environment.set_formatter(|out, _, value| {
        // What a macro returns has been escaped inside it.
        if value.is_safe() {
            out.write_str(&value.to_string())?;
        } else if !value.is_none() {
            out.write_str(&escape(&value.to_string()))?;
        }
        Ok(())
    });
    environment.add_filter("size", |bytes: u64| ByteSize(bytes).to_string());
    environment.add_filter("span", Span::rounded);
    environment
}

/// Makes text safe in an element or a quoted attribute.
///
/// Control characters, which XML forbids, become U+FFFD. `/` is left as it is, because simple
/// tools that extract links from a page would not decode it.
pub(super) fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' => escaped.push_str("&amp;"),
            '<' => escaped.push_str("&lt;"),
            '>' => escaped.push_str("&gt;"),
            '"' => escaped.push_str("&quot;"),
            '\'' => escaped.push_str("&#39;"),
            _ if c.is_control() && c != '\n' && c != '\t' => escaped.push('\u{fffd}'),
            _ => escaped.push(c),
        }
    }
    escaped
}

#[cfg(test)]
mod tests {
    use super::*;
    use minijinja::ErrorKind;

    #[derive(Serialize)]
    struct View {
        title: &'static str,
        note: Option<&'static str>,
        items: [u8; 1],
    }

    fn render(template: &str) -> Result<String, Error> {
        let view = View {
            title: "<b>",
            note: None,
            items: [1],
        };
        ENVIRONMENT.render_str(template, Value::from(Serde(&view)))
    }

    #[test]
    fn a_misspelt_key_is_an_error_wherever_it_is_used() {
        for template in [
            "{{ titel }}",
            "{{ title.length }}",
            "{% if noet %}{% endif %}",
            "{% if titel == 'a' %}{% endif %}",
            "{% for item in itmes %}{% endfor %}",
            "{{ itmes | join }}",
        ] {
            let error = render(template).expect_err(template);
            assert_eq!(error.kind(), ErrorKind::UndefinedError, "{template}");
        }
    }

    #[test]
    fn a_value_is_escaped_and_none_is_empty() {
        assert_eq!(render("{{ title }}[{{ note }}]").unwrap(), "&lt;b&gt;[]");
    }

    #[test]
    fn an_unknown_template_is_an_error() {
        let error = fill("frnot.html", &()).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::TemplateNotFound);
    }

    #[test]
    fn markup_and_control_characters_are_replaced() {
        assert_eq!(
            escape(r#"<a b="c/d">&'"#),
            "&lt;a b=&quot;c/d&quot;&gt;&amp;&#39;"
        );
        assert_eq!(escape("a\x1b[0m\n\t"), "a\u{fffd}[0m\n\t");
    }
}
