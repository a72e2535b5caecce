//! The scenario language. The native policy stands in for every set that a scenario names.

use loomyard_core::Config;

pub fn run(input: &[u8]) -> bool {
    run_with(&String::from_utf8_lossy(input), &Config::default())
}

pub fn run_with(text: &str, config: &Config) -> bool {
    let Ok(scenarios) = loomyard_scenario::parse(text) else {
        return false;
    };
    let failures = scenarios.iter().filter_map(|scenario| {
        let failure = scenario.run(config, &|_| Ok(Vec::new())).err()?;
        // Any other failure is the scenario's own.
        let of_the_books =
            ["a clean audit", "books that can be stored", "a refusal that changes nothing"];
        assert!(!of_the_books.contains(&&*failure.expected), "{failure:?}");
        Some(failure)
    });
    failures.count() == 0
}
