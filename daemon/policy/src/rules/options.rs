//! Sorts arguments into options and operands as a rule describes, and tests its conditions on them.

use super::{Clause, Rule, Selector};
use crate::argument::Arg;
use crate::names::{fits, is_pattern};

#[derive(Default)]
pub(crate) struct Options {
    /// Each option with its dashes, and its value.
    flags: Vec<(String, Option<Arg>)>,
    pub operands: Vec<Arg>,
    /// Some argument is worked out at run time and could turn out to be an option.
    pub uncertain: bool,
    /// Values that may be operands: in `-xsort /`, `sort` may belong to an option that the rule does not know.
    doubtful: usize,
}

fn is_listed(list: &str, flag: &str) -> bool {
    list.split(' ').any(|listed| listed == flag)
}

/// GNU programs and git accept the start of a long option for the whole.
fn abbreviates(flag: &str, long: &str) -> bool {
    flag.len() > 2 && flag.starts_with("--") && long.starts_with(flag)
}

impl Options {
    pub fn parse(rule: &Rule, args: &[Arg]) -> Self {
        let mut options = Self::default();
        let mut args = args.iter();
        while let Some(arg) = args.next() {
            options.uncertain |= arg.may_be_option();
            if arg.text == "--" {
                options.flags.push((arg.text.clone(), None));
                break;
            } else if arg.text.len() < 2 || !arg.text.starts_with('-') {
                options.operands.push(arg.clone());
                if rule.leading {
                    break;
                }
            } else if options.add(rule, arg)
                && let (Some(value), Some((_, slot))) = (args.next(), options.flags.last_mut())
            {
                options.uncertain |= value.splits;
                options.doubtful +=
                    usize::from(!rule.words && !arg.text.starts_with("--") && arg.text.len() > "-ab".len());
                *slot = Some(value.clone());
            }
        }
        options.operands.extend(args.cloned());
        options
    }

    /// Adds the options in one word, and tells whether the next word is the last one's value.
    fn add(&mut self, rule: &Rule, arg: &Arg) -> bool {
        if rule.words || arg.text.starts_with("--") {
            let (flag, value) = match arg.text.split_once('=') {
                Some((flag, value)) => (flag, Some(arg.with_text(value))),
                None => (arg.text.as_str(), None),
            };
            let wants_value =
                value.is_none() && rule.valued.split(' ').any(|name| name == flag || abbreviates(flag, name));
            self.flags.push((flag.into(), value));
            return wants_value;
        }
        for (at, letter) in arg.text.char_indices().skip(1) {
            let (flag, rest) = (format!("-{letter}"), &arg.text[at + letter.len_utf8()..]);
            let valued = is_listed(rule.valued, &flag);
            if valued || is_listed(rule.attached, &flag) {
                self.flags.push((flag, (!rest.is_empty()).then(|| arg.with_text(rest))));
                return valued && rest.is_empty();
            }
            self.flags.push((flag, None));
        }
        false
    }

    /// The last of these options that was given, with its value if it has one.
    pub fn last(&self, list: &str) -> Option<Option<&Arg>> {
        self.flags.iter().rev().find(|(flag, _)| is_listed(list, flag)).map(|(_, value)| value.as_ref())
    }

    /// The work of testing a rule's conditions, which look at every option, and `-abc` is three.
    pub fn work(&self) -> usize {
        const WORK_PER_OPTION: usize = 10;
        self.flags.len() * WORK_PER_OPTION
    }

    pub fn values(&self) -> impl Iterator<Item = &Arg> {
        self.flags.iter().filter_map(|(_, value)| value.as_ref())
    }

    pub fn meet(&self, clause: &Clause) -> bool {
        let any = |tests: &str, loosely| tests.split_ascii_whitespace().any(|test| self.pass(test, loosely));
        (clause.when.is_empty() || clause.when.split(" and ").all(|tests| any(tests, true)))
            && !any(clause.unless, false)
    }

    /// In doubt a `when` holds and an `unless` does not, which `loosely` tells apart.
    fn pass(&self, test: &str, loosely: bool) -> bool {
        if let Some(pattern) = test.strip_prefix('=') {
            self.operands.iter().any(|operand| fits(pattern, &operand.text))
        } else if let Some(pattern) = test.strip_prefix('^') {
            self.operands.first().is_some_and(|operand| fits(pattern, &operand.text))
        } else if let Some(Ok(count)) = test.strip_suffix('+').map(str::parse::<usize>) {
            let several = |operand: &Arg| operand.splits || is_pattern(&operand.text);
            let may_have =
                || self.operands.len() + self.doubtful >= count || self.operands.iter().any(several);
            self.operands.len() >= count || (loosely && may_have())
        } else {
            let (name, pattern) =
                test.split_once('=').map_or((test, None), |(name, value)| (name, Some(value)));
            self.given(name, loosely).any(|value| {
                pattern.is_none_or(|pattern| value.is_some_and(|value| fits(pattern, &value.text)))
            })
        }
    }

    fn given(&self, name: &str, loosely: bool) -> impl Iterator<Item = Option<&Arg>> {
        let flags = self
            .flags
            .iter()
            .filter(move |(flag, _)| fits(name, flag) || (loosely && abbreviates(flag, name)));
        flags.map(|(_, value)| value.as_ref())
    }

    pub fn select(&self, selector: Selector, clause: &Clause) -> Vec<Arg> {
        let operands = self.operands.iter().cloned();
        match selector {
            Selector::All => operands.collect(),
            Selector::First => operands.take(1).collect(),
            Selector::Second => operands.skip(1).take(1).collect(),
            Selector::Last => operands.rev().take(1).collect(),
            Selector::Rest => operands.skip(1).collect(),
            Selector::Leading => operands.take(self.operands.len().saturating_sub(1)).collect(),
            Selector::Here => vec![Arg::new(".")],
            Selector::Value => self.named_values(clause.when.split(" and ").next().unwrap_or_default()),
        }
    }

    fn named_values(&self, tests: &str) -> Vec<Arg> {
        let tests = || tests.split_ascii_whitespace();
        let of_options = self
            .flags
            .iter()
            .filter(|(flag, _)| tests().any(|name| fits(name, flag) || abbreviates(flag, name)))
            .map(|(_, value)| value.clone().unwrap_or_else(Arg::computed));
        let of_operands = self
            .operands
            .iter()
            .filter(|operand| {
                tests().filter_map(|test| test.strip_prefix('=')).any(|test| fits(test, &operand.text))
            })
            .filter_map(|operand| operand.text.split_once('=').map(|(_, value)| operand.with_text(value)));
        of_options.chain(of_operands).collect()
    }
}
