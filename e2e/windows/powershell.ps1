# Stands in for powershell.exe: maps C: to the host's folder, adds the Windows-only commands, and runs what was asked.
$null = New-PSDrive -Name C -PSProvider FileSystem -Root $env:LAB_DRIVE -Scope Global
if ($env:LAB_SETUP -and [IO.Directory]::Exists("$env:LAB_DRIVE/../d")) {
    $null = New-PSDrive -Name D -PSProvider FileSystem -Root (Convert-Path "$env:LAB_DRIVE/../d") -Scope Global
}
Import-Module "$PSScriptRoot/Windows.psm1" -DisableNameChecking

$words = [Collections.Generic.Queue[string]]::new([string[]] $args)
while ($words.Count -gt 0) {
    switch ($words.Dequeue()) {
        { $_ -in '-NoProfile', '-NonInteractive', '-NoLogo' } { }
        '-ExecutionPolicy' { $null = $words.Dequeue() }
        '-File' {
            $file, $rest = $words.ToArray()
            $rest = @($rest | Where-Object { $_ })
            & (Convert-Path -LiteralPath $file) @rest
            $code = $? ? 0 : $LASTEXITCODE
            # Linux keeps only 8 bits of an exit code. Start-Process finds the whole one here.
            if ($code -gt 255 -or $code -lt 0) { [IO.File]::WriteAllText("$env:LAB_DRIVE/../exit-code-$PID", $code) }
            exit $code
        }
        '-Command' {
            & ([scriptblock]::Create($words -join ' '))
            exit
        }
        default { throw "powershell.exe has no option $_." }
    }
}
