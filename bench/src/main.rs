//! The parts of scripts/benchmark.py that need the library. Each prints the seconds that its measured part took.
#![allow(clippy::print_stdout)]

use std::io::Read;
use std::path::Path;
use std::time::Instant;

use nightwheel_build::config::Config;
use nightwheel_channel::format::Expectations;
use nightwheel_channel::site::IndexFormat;
use nightwheel_channel::{Batch, Builder, Channel, ChannelOptions, Delivery, Incoming, Provenance};
use nightwheel_core::{Artifact, Digest, Events, Key, Needs, Night, Page};
use nightwheel_package::archive::{Container, open_zip};
use nightwheel_package::stamp::{Input, Package, Siblings, Stamp};
use rayon::prelude::*;

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

/// Inflates and hashes each member once, on all cores, with libdeflate and no limit on memory.
fn floor(wheel: &Path) -> Result<()> {
    let mut archive = open_zip(wheel)?;
    let mut members = Vec::new();
    for at in 0..archive.len() {
        let file = archive.by_index_raw(at)?;
        members.push((
            file.size(),
            file.data_start().unwrap_or(0),
            file.compressed_size(),
            file.compression(),
        ));
    }
    members.sort_by_key(|member| std::cmp::Reverse(member.0));
    members
        .into_iter()
        .par_bridge()
        .try_for_each(|(size, start, stored, method)| {
            let (mut file, mut bytes) = (
                std::fs::File::open(wheel)?,
                vec![0; usize::try_from(stored)?],
            );
            std::io::Seek::seek(&mut file, std::io::SeekFrom::Start(start))?;
            file.read_exact(&mut bytes)?;
            if method == zip::CompressionMethod::Deflated {
                let mut inflated = vec![0; usize::try_from(size)?];
                libdeflater::Decompressor::new().deflate_decompress(&bytes, &mut inflated)?;
                bytes = inflated;
            }
            std::hint::black_box(Digest::of(bytes));
            Ok(())
        })
}

fn channel() -> Result<Channel> {
    let config = Config::find(None)?;
    let options = ChannelOptions {
        settings: config.site_settings(),
        ..ChannelOptions::new(Events::default())
    };
    Ok(Channel::new(config.store.open()?, options))
}

/// Publishes made-up nights of 200 small wheels each.
fn fill(nights: usize) -> Result<()> {
    let (channel, folder) = (channel()?, tempfile::tempdir()?);
    for night in "2025-01-01"
        .parse::<Night>()?
        .through("2040-01-01".parse()?)
        .take(nights)
    {
        let file = |number: u32| -> Result<Artifact> {
            let name = format!(
                "p-1.{number}.dev{}-cp312-cp312-manylinux_2_28_x86_64.whl",
                night.number()
            );
            let path = folder.path().join(number.to_string());
            std::fs::write(&path, &name)?;
            Ok(Artifact {
                path,
                name: name.parse()?,
                original: "1".parse()?,
                sha256: Digest::of(&name),
                size: name.len() as u64,
                unnumbered: None,
                contents: None,
                platform: "linux-x86_64".parse()?,
                variant: None,
                commit: None,
                metadata: Some(name.into()),
                requires_python: Some(">=3.9".into()),
                pins: Vec::new(),
                needs: Needs::default(),
            })
        };
        let incoming = |number| {
            Ok(Incoming::built(
                file(number)?,
                night,
                None,
                Vec::new(),
                &Provenance::default(),
            ))
        };
        let batch = Batch::from((0..200).map(incoming).collect::<Result<Vec<_>>>()?);
        channel.publish(
            &batch,
            &Delivery {
                night,
                force: false,
                builder: Builder::Upload(Expectations::default()),
            },
        )?;
        if night.number() % 10 == 0 {
            channel.render()?;
        }
    }
    Ok(channel.render()?)
}

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().collect();
    let [_, work, argument] = &arguments[..] else {
        return Err("usage: measure floor|stamp|fill|render|put ARGUMENT".into());
    };
    let (path, mut start) = (Path::new(argument), Instant::now());
    match work.as_str() {
        "floor" => floor(path)?,
        "fill" => fill(argument.parse()?)?,
        "stamp" => {
            let stamp = Stamp::new("2026-01-01".parse()?);
            let package = Package::audit(Container::open(path)?, Input::Wheel, stamp)?;
            start = Instant::now();
            package.write(None, &Siblings::default(), Path::new("stamped"))?;
        }
        "render" => {
            let (channel, page) = (channel()?, argument.parse::<Page>()?);
            let rendered = channel
                .snapshot()?
                .index_page(&page, 0, IndexFormat::Html)?
                .ok_or("name a project's index")?;
            std::io::copy(
                &mut rendered.reader(),
                &mut std::fs::File::create("rendered.html")?,
            )?;
        }
        _ => {
            // Packaging has the digest before an upload starts.
            let (digest, _) = Digest::of_file(path)?;
            start = Instant::now();
            channel()?
                .store
                .put_file(&Key::mirrored(digest), path, digest)?;
        }
    }
    println!("{}", start.elapsed().as_secs_f64());
    Ok(())
}
