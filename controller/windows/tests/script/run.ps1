# Runs every *.Tests.ps1 below this folder against the joined script. Each test has a new C: drive beside that script.
param([Parameter(Mandatory)] [string] $JoinedScript)

$SourceFolder = Convert-Path "$PSScriptRoot/../../powershell"
$Totals = @{ Passed = 0; Failed = 0 }

function It([string] $TestName, [scriptblock] $TestBody) {
    $Drive = (New-Item -ItemType Directory -Path "$(Split-Path $JoinedScript)/c-$([guid]::NewGuid())").FullName
    $null = New-PSDrive -Name C -PSProvider FileSystem -Root $Drive
    $Fake = New-FakeWindows
    try {
        $strayOutput = & $TestBody
        if ($strayOutput) { throw "A function has stray output: $strayOutput" }
        $Totals.Passed += 1
    } catch {
        $Totals.Failed += 1
        [Console]::Out.WriteLine("FAILED $($TestFile.Name): $TestName`n$($_.Exception.Message)`n$($_.ScriptStackTrace)`n")
    } finally {
        [IO.Directory]::Delete($Fake.Drive, $true)
    }
}

# Without a verb, the script defines its functions, sets its strict mode and prints its usage.
try { . $JoinedScript } catch { if ($_.Exception.Message -notlike 'To remove winpool*') { throw } }
. "$PSScriptRoot/../../../../e2e/windows/Version5.ps1"
. "$PSScriptRoot/fakes.ps1"
. "$PSScriptRoot/support.ps1"

foreach ($TestFile in Get-ChildItem -LiteralPath $PSScriptRoot -Recurse -Filter '*.Tests.ps1') { & $TestFile.FullName }
[Console]::Out.WriteLine("The host script's tests: $($Totals.Passed) of $($Totals.Passed + $Totals.Failed) have passed.")
exit [int]($Totals.Failed -gt 0 -or $Totals.Passed -eq 0)
