//! Atomic writes, and reading whole text files.

mod common;

use std::{fs, io};

use common::create_file;
use docrule_data::{read_text, write_atomically};

#[test]
fn a_failed_write_keeps_the_existing_file_and_removes_the_temporary_file() {
    let (directory, path) = create_file("kept.txt", "old");
    let result = write_atomically(&path, |output| {
        output.write_all(&[0; 1 << 20])?;
        Err(io::Error::other("disk full"))
    });
    assert!(
        result
            .unwrap_err()
            .to_string()
            .contains("kept.txt: disk full")
    );
    assert_eq!(fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(fs::read_dir(directory.path()).unwrap().count(), 1);

    let new_path = directory.path().join("new_path.txt");
    write_atomically(&new_path, |output| output.write_all(b"new")).unwrap();
    let get_permissions = |path| fs::metadata(path).unwrap().permissions();
    assert_eq!(get_permissions(&new_path), get_permissions(&path));
}

#[test]
fn read_text_converts_bare_carriage_returns_and_requires_utf8() {
    let read_bytes = |bytes: &[u8]| {
        let (_directory, path) = create_file("a.txt", bytes);
        read_text(&path).map_err(|error| error.to_string())
    };
    assert_eq!(read_bytes(b"a\rb\r\nc\r").unwrap(), "a\nb\r\nc\n");
    assert!(
        read_bytes(b"a\nZo\xeb")
            .unwrap_err()
            .contains("a.txt:2:3: not UTF-8")
    );
    assert!(
        read_bytes(b"a\0b\0")
            .unwrap_err()
            .contains("a.txt:1:2: a NUL character")
    );
}
