//! A folder that is updated as the kubelet updates a mounted ConfigMap or Secret.

use std::fs;
use std::os::unix::fs::symlink;

use super::process::Scratch;

pub struct Volume {
    folder: Scratch,
    version: usize,
    files: Vec<(String, Vec<u8>)>,
}

impl Volume {
    pub fn new(files: &[(&str, &str)]) -> Self {
        let mut volume = Self { folder: Scratch::new(), version: 0, files: Vec::new() };
        volume.set(files);
        volume
    }

    /// Of the folder itself, for an empty name.
    pub fn path(&self, name: &str) -> String {
        self.folder.path().join(name).to_str().unwrap().to_owned()
    }

    /// Each visible file is a symlink through `..data`, which is swapped for one to a new folder.
    pub fn set(&mut self, files: &[(&str, impl AsRef<[u8]>)]) {
        let next =
            Vec::from_iter(files.iter().map(|(name, it)| (name.to_string(), it.as_ref().to_vec())));
        if std::mem::replace(&mut self.files, next) == self.files && self.version > 0 {
            return;
        }
        let at = |name: &str| self.folder.path().join(name);
        let [old, new] = [self.version, self.version + 1].map(|version| format!("..{version}"));
        fs::create_dir(at(&new)).unwrap();
        for (name, content) in files {
            fs::write(at(&new).join(name), content).unwrap();
        }
        symlink(&new, at("..data_tmp")).unwrap();
        fs::rename(at("..data_tmp"), at("..data")).unwrap();
        for (name, _) in files.iter().filter(|(name, _)| !at(name).is_symlink()) {
            symlink(format!("..data/{name}"), at(name)).unwrap();
        }
        let entries = fs::read_dir(at("")).unwrap().map(|entry| entry.unwrap().path());
        entries.filter(|link| !link.exists()).for_each(|link| fs::remove_file(link).unwrap());
        if self.version > 0 {
            fs::remove_dir_all(at(&old)).unwrap();
        }
        self.version += 1;
    }
}
