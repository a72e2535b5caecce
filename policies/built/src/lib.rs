//! Internal to Loomyard: the shipped policies, compiled.
