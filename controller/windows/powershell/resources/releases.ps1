# The programs of each release, and the HostStates that use them.

function Get-StatePath([string] $Revision) {
    return "$Root\state\$Revision.json"
}

function Read-State([string] $Revision) {
    return Read-Json (Get-StatePath $Revision)
}

function Get-StoredState {
    return @(Get-Entry "$Root\state" | Where-Object { $_.Extension -eq '.json' } | ForEach-Object { Read-Json $_.FullName })
}

function Get-PresentBinary([psobject] $Record) {
    return @($Record.binaries | Where-Object { Test-Path -LiteralPath $_.path })
}

# A copy takes the ACL of its new folder, which a move does not. A copy with another checksum is deleted.
function Copy-Verified([string] $From, [string] $To, [string] $Sha256) {
    Copy-Item -LiteralPath $From -Destination "$To.partial" -Force
    if ((Get-FileHash -LiteralPath "$To.partial" -Algorithm SHA256).Hash -ne $Sha256) {
        Remove-Tree "$To.partial"
        return [pscustomobject] @{ IsIntact = $false }
    }
    Move-Item -LiteralPath "$To.partial" -Destination $To -Force
    return [pscustomobject] @{ IsIntact = $true }
}

# Takes each program from the call's folder or, if the controller did not send it, from another release that has it.
function Install-Binary([string] $Owner, [object[]] $Binaries, [string] $CallFolder) {
    $verified = @(Get-PresentBinary (Read-Record))
    try {
        foreach ($binary in $Binaries) {
            $identical = @($verified | Where-Object { $_.sha256 -eq $binary.sha256 })
            if ($binary.path -in $identical.path) { continue }
            $source = "$CallFolder\$($binary.sha256)"
            if ($identical -and -not (Test-Path -LiteralPath $source)) { $source = $identical[0].path }
            Write-Step "Installing $($binary.path)."
            if (-not (Copy-Verified -From $source -To $binary.path -Sha256 $binary.sha256).IsIntact) {
                # Forgetting a damaged source has the controller send it again.
                $verified = @($verified | Where-Object { $_.path -ne $source })
                throw (New-HostError ChecksumMismatch ("$($binary.path) does not have its SHA-256 on the host, and will be sent " +
                        "again. If that fails too, check the host's disk and antivirus."))
            }
            $verified += $binary
        }
    } finally {
        # One write for all, since each is flushed to the disk. The programs before a failure need not be sent again.
        $null = Use-OwnRecord $Owner { param([psobject] $Record) $Record.binaries = $verified }
    }
}

# Keeps what is staged, on trial, committed, or was committed before that.
function Remove-UnusedRelease([psobject] $Record) {
    $keptRevisions = @($Record.staged, $Record.trial.build.revision, $Record.committed.revision, $Record.previous)
    $keptFolders = @()
    foreach ($file in Get-Entry "$Root\state") {
        if ($file.BaseName -in $keptRevisions) {
            $keptFolders += (Read-Json $file.FullName).release
        } else {
            Write-Step "Deleting the unused state $($file.Name)."
            Remove-Entry $file
        }
    }
    foreach ($folder in Get-Entry "$Root\bin" | Where-Object { "$Root\bin\$($_.Name)" -notin $keptFolders }) {
        Write-Step "Deleting the unused release $($folder.Name)."
        # A shim may still run from the folder, which then goes the next time.
        try { Remove-Entry $folder } catch { Write-StepFailure "The release $($folder.Name) stays for now" $_ }
    }
}
