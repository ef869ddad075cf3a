//! The format of `*.test.yaml` files.
