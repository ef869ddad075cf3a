//! An in-memory API service beneath the real client, for the demo and offline tests.
