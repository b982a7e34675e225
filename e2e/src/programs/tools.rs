//! csi-proxy and crictl.

use super::flags::Flags;
use super::{Image, Log, Main, Start, variable};
use crate::host::windows::{Windows, split_command_line};
use anyhow::{Context, Result, bail, ensure};
use futures::FutureExt;
use serde_json::{Value, json};
use std::sync::Arc;

pub fn csi_proxy(start: &mut Start) -> Result<Main> {
    let flags = Flags::parse(&start.words, &["log_file"], &["logtostderr", "windows-service"])?
        .under_service_manager("windows-service")?;
    start.log = Log::open(&start.windows, flags.get("log_file").filter(|_| flags.get("logtostderr") == Some("false")))?;
    start.log.write("Starting CSI-Proxy Server");
    Ok(std::future::pending().boxed())
}

/// crictl has ended by the time that this returns, and any other program runs on.
pub fn start_process(windows: &Arc<Windows>, line: &str, variables: Vec<String>) -> Result<Value> {
    let words = split_command_line(line);
    let (program, words) = words.split_first().context("no program is named")?;
    if Image::load(windows, program)?.program != "crictl" {
        windows.run(super::launch(windows, line, variables)?, line);
        return Ok(json!({"ExitCode": null}));
    }
    let failure = crictl(windows, words, &variables).err();
    Ok(json!({"ExitCode": u8::from(failure.is_some()), "Errors": failure.map(|error| error.to_string())}))
}

fn crictl(windows: &Windows, words: &[String], variables: &[String]) -> Result<()> {
    let [flags @ .., verb, image] = words else { bail!("image name cannot be empty") };
    let endpoint = Flags::parse(flags, &["runtime-endpoint"], &[])?.required("runtime-endpoint")?;
    let pipe = endpoint.strip_prefix("npipe:").map(|pipe| pipe.replace("////", "//").replace('/', "\\"));
    let runtime = windows.runtime.lock().clone().filter(|runtime| Some(&runtime.pipe) == pipe.as_ref());
    let runtime = runtime.context("no such pipe")?;
    match verb.as_str() {
        "pull" => runtime.pull(windows, image, variable(variables, "CRICTL_AUTH")),
        "inspecti" => {
            ensure!(windows.read(|stored| stored.images.contains_key(image)), "no such image \"{image}\" present");
            Ok(())
        }
        _ => bail!("No help topic for '{verb}'"),
    }
}
