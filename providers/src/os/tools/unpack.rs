//! Extracts the programs of a package from its archive.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use super::pins::{Format, Package};

/// Writes each of the package's programs directly into `folder`.
pub(super) fn programs(package: &Package, archive: File, folder: &Path) -> io::Result<()> {
    let archive = BufReader::new(archive);
    match package.format {
        Format::TarBz2 => from_tar(package, bzip2::bufread::MultiBzDecoder::new(archive), folder),
        Format::HelmRelease => from_tar(package, flate2::bufread::GzDecoder::new(archive), folder),
        Format::Conda => {
            let mut zip = zip::ZipArchive::new(archive)?;
            let payload = zip.by_name(&format!("pkg-{}.tar.zst", package.stem))?;
            from_tar(package, ruzstd::decoding::StreamingDecoder::new(payload).map_err(io::Error::other)?, folder)
        }
    }
}

fn from_tar(package: &Package, tar: impl Read, folder: &Path) -> io::Result<()> {
    let mut missing = package.programs.to_vec();
    for entry in tar::Archive::new(tar).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        // A conda package keeps its programs in `bin/`, and Helm's archive in a folder that is named after the system.
        let folder_name = if matches!(package.format, Format::HelmRelease) { path.iter().next() } else { None };
        let programs = Path::new(folder_name.unwrap_or("bin".as_ref()));
        let wanted = missing.iter().position(|program| path == programs.join(program));
        let Some(index) = wanted.filter(|_| entry.header().entry_type().is_file()) else { continue };
        let mut program = create_executable(&folder.join(missing.swap_remove(index)))?;
        io::copy(&mut entry, &mut program)?;
        // Later runs trust the cache, so it must not hold a truncated program after a power cut.
        program.sync_all()?;
        if missing.is_empty() {
            return Ok(());
        }
    }
    Err(io::Error::new(io::ErrorKind::NotFound, format!("it has no bin/{}", missing.join(" and no bin/"))))
}

fn create_executable(path: &Path) -> io::Result<File> {
    File::options().mode(0o755).write(true).create_new(true).open(path)
}
