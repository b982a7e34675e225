$Sandbox = @{ sandbox = @{ image = 'a.example.com/infra/pause:1'; repository = 'a.example.com/infra/pause' } }
function Invoke-Program($Words) {
    Add-Call 'crictl' $Words.Split(' ')[2, 3]
    if ($Words -notmatch $Fake.Failing) { return New-ProgramResult -ExitCode 0 }
    Write-File "$ProgramLogs\pull.errors.log" '401'
    New-ProgramResult -ExitCode 1 -Failure 'ended with code 1'
}

It 'gives containerd only the logins for the sandbox image, and no new one while pods run' {
    New-TakenHost
    $sample = New-State $Sandbox
    Set-Live @{ logins = @{ scope = 'a.example.com/infra'; registry = 'a'; toml = 'right' }, @{ scope = 'a.example.com/in'; registry = 'b'; toml = 'wrong' } }
    Assert-Equal 'right' (Sync-SandboxLogin (Read-Record) $sample)
    $Fake.Processes = @(@{ ExecutablePath = "$Root\containerd-shim-runhcs-v1.exe" })
    Set-Live @{}
    Assert-Equal 'right' (Sync-SandboxLogin (Read-Record) $sample)
    Assert-Equal '' (Sync-SandboxLogin @{ trial = @{ begun = $true } } $sample)
}

It 'pauses after a failed pull of the sandbox image, and asks no more once it is there' {
    New-HostOnTrial
    $sample, $ownRun = (New-State $Sandbox), (New-Run $null)
    Write-File "$($sample.release)\crictl.exe" ''
    $Fake.Failing = 'pause'
    foreach ($pass in 1..2) { Assert-Like '*Its pull ended with code 1: 401' (Sync-SandboxImage (Read-Record) $sample $ownRun).Activity }
    Assert-Call 'crictl inspecti *', 'crictl pull *'
    $Fake.Failing, $ownRun.NextSandboxPull = 'nothing', 0
    foreach ($pass in 1..2) { Assert-Equal $true (Sync-SandboxImage (Read-Record) $sample $ownRun).IsDone }
    Assert-Call 'crictl inspecti *'
}

It 'pulls the other images when one fails' {
    New-TakenHost
    $null = New-State
    Set-Live @{ images = @{ name = 'bad' }, @{ name = 'good' } }
    $Fake.Failing = 'bad'
    Invoke-Pull @{ revision = 'r1' }
    Assert-Equal @('bad') @((Get-UnpulledImage (Read-Record)).name)
    Assert-Equal 'The pull of bad ended with code 1: 401' (Read-Record).pullFailure
}
