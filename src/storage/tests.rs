use super::*;

fn disk() -> (tempfile::TempDir, Storage, Location) {
    let folder = tempfile::tempdir().unwrap();
    let root = Location::parse(folder.path().to_str().unwrap()).unwrap();
    (folder, Storage::new(&CatalogConfig::default(), &[]).unwrap(), root)
}

#[tokio::test]
async fn create_never_replaces_and_leaves_no_staging_file() {
    let (_folder, storage, root) = disk();
    let file = root.join("k=a%3Ab/f").unwrap();
    assert_eq!(storage.create(&file, "one").await.unwrap(), Creation::Created);
    assert_eq!(storage.create(&file, "two").await.unwrap(), Creation::Taken);
    assert_eq!(storage.read(&file).await.unwrap().unwrap(), "one");
    storage.put(&file, "three").await.unwrap();
    let listed = storage.list(&file.parent().unwrap()).await.unwrap().files;
    assert_eq!(listed.iter().map(|file| (file.location.name(), file.size)).collect::<Vec<_>>(), [("f", 5)]);
}

#[tokio::test]
async fn bulk_delete_tells_missing_from_refused() {
    let (_folder, storage, root) = disk();
    let [there, gone, folder] = ["a/there", "b/gone", "a"].map(|name| root.join(name).unwrap());
    storage.put(&there, "x").await.unwrap();
    let deletion = storage.delete_all([there.clone(), gone.clone(), folder.clone()], &Default::default()).await;
    assert_eq!((deletion.missing, deletion.refused), (vec![gone], vec![folder]));
    assert!(deletion.first_error.is_some());
    assert_eq!(storage.read(&there).await.unwrap(), None);
}

#[tokio::test]
async fn an_unfinished_upload_is_listed_read_and_deleted() {
    let (_folder, storage, root) = disk();
    let (store, target) = (storage.store(&root).unwrap(), root.join("data/p=1/f.parquet").unwrap());
    let mut upload = store.put_multipart(target.key()).await.unwrap();
    upload.put_part("rows".into()).await.unwrap();
    // As a killed process does, this runs no destructor.
    std::mem::forget(upload);

    let listed = || storage.list_recursively(&root).unwrap().map(|file| file.unwrap().location).collect::<Vec<_>>();
    let staged = root.join("data/p=1/f.parquet#1").unwrap();
    assert_eq!(listed().await, std::slice::from_ref(&staged));
    assert_eq!(store.get_ranges(staged.key(), &[0..1, 2..4]).await.unwrap(), ["r", "ws"]);
    assert!(store.get_ranges(staged.key(), &[0..1, 2..u64::MAX]).await.is_err());
    assert_eq!(storage.read(&staged).await.unwrap().unwrap(), "rows");
    storage.delete(&staged).await.unwrap();
    assert_eq!(listed().await, []);
}

#[tokio::test]
async fn a_walk_finds_every_file_and_fails_on_a_circle_of_links() {
    let (folder, storage, root) = disk();
    for number in 0..3000 {
        let directory = folder.path().join(format!("{}/{}", number % 3, number % 7));
        fs::create_dir_all(&directory).unwrap();
        fs::write(directory.join(number.to_string()), "").unwrap();
    }
    let listed = |directory: &Location| storage.list_recursively(directory).unwrap().collect::<Vec<_>>();
    let names: std::collections::HashSet<_> = listed(&root).await.into_iter().map(|it| it.unwrap().location).collect();
    assert_eq!((names.len(), listed(&root.child("none").unwrap()).await.len()), (3000, 0));

    let circle = folder.path().join("circle");
    fs::create_dir(&circle).unwrap();
    ["a", "b"].iter().for_each(|name| std::os::unix::fs::symlink(&circle, circle.join(name)).unwrap());
    assert!(listed(&root.child("circle").unwrap()).await.pop().unwrap().is_err());
}

#[test]
fn a_misspelt_storage_key_is_refused() {
    let mut config = CatalogConfig::default();
    config.storage.insert("aws_acess_key_id".into(), Default::default());
    assert!(Storage::new(&config, &[]).unwrap_err().message.contains("aws_acess_key_id"));
}
