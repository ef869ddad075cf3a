//! Wires the parts together, in start and stop order.
