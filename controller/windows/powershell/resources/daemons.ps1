# The node's programs that cannot be Windows services, such as flanneld. A HostState gives such a service a `process`.

# The command line counts too, since kube-log-runner may not have started the program yet.
function Test-DaemonRunning([psobject] $Service) {
    return [bool](Get-OwnProcess | Where-Object { "$($_.ExecutablePath) $($_.CommandLine)".Contains($Service.process.program) })
}

function Start-Daemon([psobject] $Service, [string[]] $Variables) {
    Write-Step "Starting $($Service.process.program)."
    $program, $words = $Service.command -split ' ', 2
    $null = Start-Program -Variables ($Variables + $Service.process.environment) `
        -Options @{ FilePath = $program; ArgumentList = $words; WindowStyle = 'Hidden' }
}

# Stops the daemons of every stored state, but for the programs in $Except.
function Stop-Daemon([string[]] $Except) {
    $programs = Get-StoredState | ForEach-Object { $_.services } | ForEach-Object { $_.process.program }
    foreach ($program in $programs | Where-Object { $_ -and $_ -notin $Except }) { Stop-Program -Path $program -Seconds 0 }
}
