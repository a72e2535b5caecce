//! Internal to Loomyard: the scenario language and its runner.
