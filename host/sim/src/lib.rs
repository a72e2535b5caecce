//! Internal to Loomyard: trace readers and the cluster simulator.
