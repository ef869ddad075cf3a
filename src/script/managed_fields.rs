//! Whether a program can see the `managedFields` of its event's objects. They are over half of the values in most
//! objects, so they are not parsed for one that can't.
//!
//! It goes by names alone and knows no scopes. Any use that it doesn't understand counts as seeing them.

use std::collections::{HashMap, HashSet};

use rhai::Token;

/// What a value is, on the way from `event` down to the `managedFields`.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Holder {
    Event,
    Object,
    Metadata,
}

enum Use<'a> {
    /// It reads another part, as `object.data` does.
    Elsewhere,
    /// `let name = …;`
    Copy(&'a str, Holder),
    Revealing,
}

/// `tokens` are those of all the program's files. `defines` says whether it has a function of that name.
pub fn are_visible(tokens: &[Token], defines: impl Fn(&str) -> bool) -> bool {
    let mut uses: HashMap<&str, Vec<usize>> = HashMap::new();
    for (at, token) in tokens.iter().enumerate() {
        let is_field_or_new = matches!(tokens[..at], [.., Token::Period | Token::Elvis | Token::Let | Token::Const]);
        if let (Token::Identifier(name), false) = (token, is_field_or_new) {
            uses.entry(name).or_default().push(at);
        }
    }
    let (mut variables, mut followed) = (vec![("event", Holder::Event)], HashSet::new());
    while let Some((name, holder)) = variables.pop() {
        for &at in uses.get(name).into_iter().flatten() {
            match classify(&tokens[..at], holder, &tokens[at + 1..], &defines) {
                Use::Revealing => return true,
                Use::Copy(name, holder) if followed.insert((name, holder)) => variables.push((name, holder)),
                Use::Copy(..) | Use::Elsewhere => {}
            }
        }
    }
    false
}

/// One use of a value, between the tokens before it and after it.
fn classify<'a>(before: &'a [Token], holder: Holder, after: &[Token], defines: &impl Fn(&str) -> bool) -> Use<'a> {
    match (before, after) {
        (_, [Token::Period | Token::Elvis, Token::Identifier(method), Token::LeftParen | Token::Unit, ..]) => {
            let reads_one_key = matches!(method.as_str(), "label" | "annotation") && !defines(method);
            if reads_one_key && holder == Holder::Object { Use::Elsewhere } else { Use::Revealing }
        }
        (_, [Token::Period | Token::Elvis, Token::Identifier(field), rest @ ..]) => match (holder, field.as_str()) {
            (Holder::Event, "object" | "old") => classify(before, Holder::Object, rest, defines),
            (Holder::Object, "metadata") => classify(before, Holder::Metadata, rest, defines),
            // A closure that is stored under a method's name gets the whole object as `this`.
            (Holder::Metadata, "managedFields") | (Holder::Object, "label" | "annotation") => Use::Revealing,
            _ => Use::Elsewhere,
        },
        ([.., Token::Let | Token::Const, Token::Identifier(name), Token::Equals], [Token::SemiColon, ..]) => {
            Use::Copy(name, holder)
        }
        _ => Use::Revealing,
    }
}
