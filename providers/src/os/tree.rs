//! Packs a folder into a tar archive whose bytes depend only on the files, and unpacks such an archive.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::{fs, io};

use tar::{Builder, EntryType, Header};

pub(crate) const MAX_BYTES: usize = 512 << 20;

/// Packs the files in order of their names, without owners or times. A symlink that leads out of `root` is left out, so
/// that a remote chart cannot read the files of this machine through one.
pub(crate) fn pack(root: &Path) -> io::Result<Vec<u8>> {
    let mut archive = Builder::new(Vec::new());
    add_folder(&mut archive, &root.canonicalize()?, Path::new(""))?;
    archive.into_inner()
}

fn add_folder(archive: &mut Builder<Vec<u8>>, root: &Path, folder: &Path) -> io::Result<()> {
    let names = fs::read_dir(root.join(folder))?.map(|entry| Ok(folder.join(entry?.file_name())));
    let mut names = names.collect::<io::Result<Vec<_>>>()?;
    names.sort();
    for name in names {
        let (path, mut header) = (root.join(&name), Header::new_gnu());
        let metadata = path.symlink_metadata()?;
        header.set_mode(if metadata.is_file() && metadata.permissions().mode() & 0o100 == 0 { 0o644 } else { 0o755 });
        header.set_size(if metadata.is_file() { metadata.len() } else { 0 });
        if metadata.len().saturating_add(archive.get_ref().len() as u64) > MAX_BYTES as u64 {
            return Err(io::Error::other(format!("its files take more than {} MiB", MAX_BYTES >> 20)));
        }
        if metadata.is_dir() {
            add_folder(archive, root, &name)?;
        } else if metadata.is_file() {
            archive.append_data(&mut header, &name, fs::File::open(&path)?)?;
        } else if path.canonicalize().is_ok_and(|target| target.starts_with(root)) && path.read_link()?.is_relative() {
            header.set_entry_type(EntryType::Symlink);
            archive.append_link(&mut header, &name, path.read_link()?)?;
        }
    }
    Ok(())
}

/// Makes `folder` hold exactly the files of `archive`. A folder that does so already is not written to.
pub(crate) fn unpack(archive: &[u8], folder: &Path) -> io::Result<()> {
    let is_intact = || pack(folder).is_ok_and(|packed| packed == archive);
    if is_intact() {
        return Ok(());
    }
    let draft = tempfile::tempdir_in(folder.parent().unwrap_or(folder))?;
    tar::Archive::new(archive).unpack(draft.path())?;
    if folder.exists() && !is_intact() {
        fs::remove_dir_all(folder)?;
    }
    // Another process may have unpacked the same archive meanwhile.
    fs::rename(draft.path(), folder).or_else(|error| if is_intact() { Ok(()) } else { Err(error) })
}
