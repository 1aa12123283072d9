//! A client's config in each syntax: reading its servers, masking them, and an edit that reads back.

#![no_main]

use std::path::Path;

use skillway_config::clients::rules::Projects;
use skillway_config::clients::{ClientFile, Location, ReadOptions};
use skillway_config::document::{Document, object_at};
use skillway_config::secrets;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    for file in ["mcp.json", "config.toml", "config.yaml"].map(|name| Path::new("/nowhere").join(name)) {
        let Ok(mut document) = Document::of(&file, Some(bytes.to_vec())) else { continue };
        let location = Location { path: file.clone(), client: None, project: None, named: true };
        let environment = &Default::default();
        let options =
            ReadOptions { here: Path::new("/nowhere"), environment, kept_in: None, projects: Projects::AllKnown };
        let read = ClientFile::read(&location, document.clone(), options);
        for server in read.iter().flat_map(|file| &file.sections).flat_map(|section| &section.servers) {
            secrets::describe(&server.fields);
            _ = secrets::unmasked(&server.fields, "url", &secrets::editable(&server.fields, "url"));
        }
        let mut wanted = document.value().clone();
        // Each list and table loses its first item, and each list gains one.
        for value in object_at(&mut wanted, &[""; 0]).values_mut() {
            if let Some(items) = value.as_array_mut().filter(|items| !items.is_empty()) {
                items.remove(0);
                items.push("new".into());
            } else if let Some(fields) = value.as_object_mut() {
                fields.keys().next().cloned().map(|first| fields.shift_remove(&first));
            }
        }
        object_at(&mut wanted, &["extensions"]).insert("new".to_owned(), serde_json::json!({"cmd": "x"}));
        if document.update(wanted).is_ok() {
            let saved = Document::of(&file, Some(document.bytes())).expect("what is written loads");
            assert_eq!(saved.value()["extensions"]["new"]["cmd"], "x");
        }
    }
});
