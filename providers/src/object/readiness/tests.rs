use super::*;

#[test]
fn the_table_is_read() {
    assert!(!table::read().unwrap().is_empty());
}
