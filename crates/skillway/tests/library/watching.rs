//! Which changes in a watched folder ask for a new scan.

use std::fs;
use std::time::Duration;

use skillway::{FolderSource, Source};
use tokio::time::timeout;

const SKILL: &str = "---\nname: tides\ndescription: Lists tides.\n---\n";

/// Scans for as long as `source` asks for it.
async fn catch_up(source: &FolderSource) {
    while timeout(Duration::from_millis(700), source.changed()).await.is_ok() {
        source.load().await;
    }
}

#[tokio::test]
#[cfg_attr(not(target_os = "linux"), ignore = "only Linux has a watch for each folder")]
async fn a_new_folder_asks_for_a_scan_only_once_it_holds_a_skill() {
    let root = tempfile::tempdir().unwrap();
    let source = FolderSource::new("mine", root.path()).watched();
    source.load().await;
    catch_up(&source).await;
    let is_quiet = async || timeout(Duration::from_millis(700), source.changed()).await.is_err();

    let folder = root.path().join("build/out/tides");
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("notes.txt"), "No skill.").unwrap();
    assert!(is_quiet().await);
    fs::remove_dir_all(root.path().join("build")).unwrap();
    fs::create_dir_all(&folder).unwrap();
    assert!(is_quiet().await);

    fs::write(folder.join("SKILL.md"), SKILL).unwrap();
    timeout(Duration::from_secs(30), source.changed()).await.unwrap();
    assert_eq!(source.load().await.skills.len(), 1);
    catch_up(&source).await;

    // Inside a skill, a new folder may get files of that skill.
    fs::create_dir(folder.join("scripts")).unwrap();
    timeout(Duration::from_secs(30), source.changed()).await.unwrap();
}
