//! Internal to Loomyard: the daemon.
