# The folders that a node needs outside winpool's own. What is in their place is set aside, and put back on removal.

$AsideSuffix = '.before-winpool'

# The path's parents from the top down, without those that are Windows' own.
function Get-Ancestor([string] $Path) {
    $parent = Get-Parent $Path
    if ($parent -in 'C:', 'C:\ProgramData') { return @() }
    return @(Get-Ancestor $parent) + $parent
}

# Records how the parents of these folders were before winpool changes them.
function Save-Parent([string[]] $Paths) {
    Update-Record {
        param([psobject] $Record)
        foreach ($parent in $Paths | ForEach-Object { Get-Ancestor $_ }) {
            if ($Record.parents | Where-Object { $_.path -eq $parent }) { continue }
            $holdsOwnFolder = [bool]($Record.folders | Where-Object { $_.StartsWith("$parent\") })
            $exists = Test-Path -LiteralPath $parent
            $owner = $AdministratorsSid
            if ($exists) { $owner = Get-OwnerSid (Get-Acl -LiteralPath $parent) }
            $Record.parents += @{ path = $parent; wasThere = $exists -and -not $holdsOwnFolder; owner = $owner; isProtected = $false }
        }
    }
}

function Protect-Ancestor([string] $Path) {
    foreach ($parent in Get-Ancestor $Path) {
        New-Folder $parent
        if (Test-Link $parent) { throw (New-HostError JoinFailed "$parent is a link, so $Path cannot be locked. Make it a plain folder.") }
        Update-Record {
            param([psobject] $Record)
            foreach ($entry in $Record.parents | Where-Object { $_.path -eq $parent }) { $entry.isProtected = $true }
        }
        Write-Step "Protecting $parent from being renamed."
        Protect-Parent $parent
    }
}

function Move-Aside([string] $Path) {
    if (-not (Test-Path -LiteralPath $Path)) { return }
    $aside = "$Path$AsideSuffix"
    if (Test-Path -LiteralPath $aside) { throw (New-HostError JoinFailed "The node needs $Path, and $aside is taken too. Move one of them away.") }
    Write-Step "Setting $Path aside as $aside."
    try {
        Move-Folder $Path $aside
    } catch {
        throw "The node needs $Path, which could not be set aside. Stop the program that uses it. $($_.Exception.Message)"
    }
}

# Takes the state's folders before anything writes there. From then on they hold only what the node has made.
function Initialize-Folder([psobject] $State) {
    Save-Parent $State.wipe
    foreach ($path in $State.locked) { Protect-Ancestor $path }
    $known = Read-Record
    $needed = [string[]] @($State.wipe | Where-Object { $_ -notin $known.folders } | Select-Object -Unique)
    # No folder is made before it is recorded, so a run that is cut off leaves the names free for what was there.
    foreach ($path in $needed) { Move-Aside $path }
    Update-Record { param([psobject] $Record) $Record.folders += $needed }
    foreach ($path in $State.locked) {
        # A user may have been quicker to take the free name.
        if (-not $known.committed -and (Test-Path -LiteralPath $path) -and -not (Test-TrustedOwner (Get-Acl -LiteralPath $path))) {
            Write-Step "Deleting $path, which a user has made."
            Remove-Tree $path
        }
        if (-not (Test-Path -LiteralPath $path)) { New-LockedFolder $path }
    }
}

function Sync-Folder([string[]] $Paths) {
    foreach ($path in $Paths) {
        if (Test-Path -LiteralPath $path -PathType Container) { continue }
        Write-Step "Creating the folder $path."
        New-Folder $path
    }
}

# Deletes the node's folders, and puts back what was set aside for them or for $Paths.
function Restore-Folder([string[]] $Paths) {
    Save-Parent (Read-Record).folders
    $last = Read-Record
    foreach ($path in $last.folders) {
        Write-Step "Deleting the folder $path."
        Remove-Tree $path
    }
    # A folder leaves the record before the earlier one is put back, so that a repeated removal spares that.
    Update-Record { param([psobject] $Record) $Record.folders = @() }
    foreach ($path in $last.folders + $Paths | Select-Object -Unique) {
        if (-not (Test-Path -LiteralPath "$path$AsideSuffix") -or (Test-Path -LiteralPath $path)) { continue }
        Write-Step "Putting the earlier $path back."
        Move-Folder "$path$AsideSuffix" $path
    }
    foreach ($parent in $last.parents | Sort-Object -Property { $_.path.Length } -Descending) {
        if (-not (Test-Path -LiteralPath $parent.path)) { continue }
        Write-Step "Restoring the parent folder $($parent.path)."
        if ($parent.isProtected) { Unprotect-Parent $parent.path $parent.owner }
        if (-not $parent.wasThere -and -not (Get-Entry $parent.path)) { Remove-Tree $parent.path }
    }
}
