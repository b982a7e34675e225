function Get-Service { @{ Status = 'Running' } }
function Get-MpPreference { @{ ExclusionProcess = $Fake.Exclusions } }
function Add-MpPreference($ExclusionProcess) { $Fake.Exclusions += $ExclusionProcess }
function Remove-MpPreference($ExclusionProcess) { $Fake.Exclusions = @($Fake.Exclusions -ne $ExclusionProcess) }

It 'replaces only its own exclusions' {
    New-TakenHost
    $Fake.Exclusions = 'C:\theirs.exe', "$Root\old.exe"
    Sync-Exclusion "$Root\new.exe"
    Assert-Equal @('C:\theirs.exe', "$Root\new.exe") $Fake.Exclusions
    Assert-Logged 'new.exe'
}

It 'logs nothing while a policy ignores the exclusion' {
    New-TakenHost
    function Add-MpPreference { }
    Assert-AtRest { Sync-Exclusion "$Root\new.exe" }
}
