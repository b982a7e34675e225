# Assertions, and samples of what the controller sends.

function Assert-Equal($Expected, $Actual) {
    $wanted = Microsoft.PowerShell.Utility\ConvertTo-Json -InputObject $Expected -Depth 9 -Compress
    $found = Microsoft.PowerShell.Utility\ConvertTo-Json -InputObject $Actual -Depth 9 -Compress
    if ($wanted -cne $found) { throw "Expected $wanted, and got $found." }
}

function Assert-Like([string] $Pattern, [string] $Text) {
    if ($Text -notlike $Pattern) { throw "'$Text' is not like '$Pattern'." }
}

# $ExpectedReason is that of New-HostError. Without it, the error must have none, and so be one that is retried.
function Assert-Error([scriptblock] $Failing, [string] $Pattern, [string] $ExpectedReason) {
    try { $null = & $Failing } catch {
        Assert-Like $Pattern $_.Exception.Message
        Assert-Equal $ExpectedReason "$($_.Exception.Data['reason'])"
        return
    }
    throw "No error was like '$Pattern'."
}

# The changes since the last check are exactly these, in this order.
function Assert-Call([string[]] $Patterns) {
    Assert-Like ($Patterns -join "`n") ($Fake.Calls -join "`n")
    Assert-Equal $Patterns.Count $Fake.Calls.Count
    $Fake.Calls.Clear()
}

function Get-FileVersion {
    "$(Get-ChildItem -LiteralPath $Fake.Drive -Recurse -File | ForEach-Object { "$($_.FullName) $($_.Length) $($_.LastWriteTimeUtc.Ticks)" })"
}

# The step changes nothing in Windows, and writes no file, not even the log.
function Assert-AtRest([scriptblock] $Repeated) {
    $Fake.Calls.Clear()
    $filesBefore = Get-FileVersion
    $null = & $Repeated
    Assert-Call @()
    Assert-Equal $filesBefore (Get-FileVersion)
}

function Assert-Logged([string] $Pattern) { Assert-Like "*$Pattern*" (Read-Text $StepLogPath) }

function Assert-Exist([string[]] $Present, [string[]] $Absent) {
    Assert-Equal "$Present" "$($Present + $Absent | Where-Object { $_ -and (Test-Path -LiteralPath $_) })"
}

function Write-File([string] $Path, [string] $Text) {
    New-Folder (Get-Parent $Path)
    Write-Text $Path $Text
}

# As the script would read it from JSON.
function ConvertTo-Document([hashtable] $Fields) {
    Microsoft.PowerShell.Utility\ConvertTo-Json -InputObject $Fields -Depth 9 | ConvertFrom-Json
}

function Set-Record([hashtable] $Fields) {
    Update-Record { param($Record) foreach ($field in $Fields.Keys) { $Record.$field = $Fields[$field] } }
}

function Set-Live([hashtable] $Fields) {
    Write-Text $LivePath (ConvertTo-Json -InputObject (@{ registries = "$Root\registries" } + $Fields) -Depth 9)
}

# A host that belongs to `me`, with these fields in its record.
function New-TakenHost([hashtable] $Fields = @{}) {
    New-Root -Owner 'me' -Script 'script'
    New-Folder "$Root\config"
    New-Folder 'C:\Windows\System32\drivers\etc'
    Set-Live @{}
    Set-Record $Fields
    $Fake.Calls.Clear()
}

# Stores a HostState with one service, and returns it.
function New-State([hashtable] $Fields = @{}, [string] $Revision = 'r1') {
    $kubelet = @{
        name = 'kubelet'; command = "$Root\bin\a\kubelet.exe"; log = 'C:\var\log\kubelet\kubelet.log'
        files = @(@{ path = "$Root\config\kubelet.json"; parts = @(@{ text = $Revision }) })
    }
    $sample = @{
        address = '192.0.2.11'; release = "$Root\bin\$Revision"; services = @($kubelet); layers = "$Root\containerd\layers"
        folders = @('C:\var\log\kubelet'); wipe = @('C:\var\log\kubelet'); locked = @(); firewall = @(); binaries = @()
        scripts = @(); features = @(); environment = @(); network = @{ owned = @() }; server = @{ kubeconfigs = @() }
    }
    foreach ($field in $Fields.Keys) { $sample[$field] = $Fields[$field] }
    if (Test-Path -LiteralPath $Root) { Write-Text (Get-StatePath $Revision) (ConvertTo-Json -InputObject $sample -Depth 9) }
    ConvertTo-Document $sample
}

function New-Request([hashtable] $Fields = @{}) {
    $sample = @{ owner = 'me'; serial = 1; seconds = 600; build = @{ revision = 'r1' }; isBrief = $true; services = @(); folders = @() }
    foreach ($field in $Fields.Keys) { $sample[$field] = $Fields[$field] }
    ConvertTo-Document $sample
}

# A host whose first trial, of the revision r1, has just been applied.
function New-HostOnTrial([hashtable] $RequestFields = @{}) {
    New-TakenHost @{ serial = 1; folders = @(); settled = $false; activity = 'starting'; trial = New-Trial (New-Request $RequestFields) }
}

# Runs passes as the task does, without its pauses, and returns the activity that each ended with.
function Invoke-SeveralPass([int] $Count) {
    $ownRun = $null
    foreach ($pass in 1..$Count) {
        $current = Read-Record
        if (-not (Test-SameGoal $ownRun.Goal $current)) { $ownRun = New-Run $current }
        (Invoke-Pass $current $ownRun).Activity ?? 'done'
    }
}

# What a block prints to the console.
function Get-ConsoleText([scriptblock] $Printing) {
    $console, $captured = [Console]::Out, [IO.StringWriter]::new()
    [Console]::SetOut($captured)
    try { $null = & $Printing } finally { [Console]::SetOut($console) }
    $captured.ToString()
}
