# The scheduled tasks. sshd kills a connection's children, and a new vSwitch cuts the connection, so tasks do the work.

$TaskName = 'winpool'
$ImageTaskName = 'winpool-images'
$UpdateTaskName = 'winpool-updates'

function Test-Task([string] $Name) {
    return [bool](Get-ScheduledTask -TaskName $Name -ErrorAction SilentlyContinue)
}

function Add-Task([string] $Name, [string] $Verb, [string] $MultipleInstances, [int] $Hours, [object[]] $Triggers) {
    Write-Step "Registering the task $Name."
    $action = New-ScheduledTaskAction -Execute 'powershell.exe' `
        -Argument "-NoProfile -NonInteractive -ExecutionPolicy Bypass -File $InstalledScript $Verb"
    $principal = New-ScheduledTaskPrincipal -UserId $SystemSid -LogonType ServiceAccount -RunLevel Highest
    # The default priority is below normal, which busy pods would starve.
    $settings = New-ScheduledTaskSettingsSet -MultipleInstances $MultipleInstances -ExecutionTimeLimit (New-TimeSpan -Hours $Hours) `
        -Priority 4 -StartWhenAvailable -AllowStartIfOnBatteries -DontStopIfGoingOnBatteries
    $optional = @{}
    if ($Triggers) { $optional.Trigger = $Triggers }
    $null = Register-ScheduledTask -TaskName $Name -Action $action -Principal $principal -Settings $settings @optional
}

function Register-Task {
    if (Test-Task $TaskName) { return }
    $triggers = @(
        New-ScheduledTaskTrigger -AtStartup
        # The start is long past, so that the task still repeats after the clock is set back.
        New-ScheduledTaskTrigger -Once -At '2020-01-01' -RepetitionInterval (New-TimeSpan -Minutes 2)
    )
    Add-Task -Name $TaskName -Verb 'converge' -MultipleInstances 'Queue' -Hours 2 -Triggers $triggers
}

function Start-Task {
    Register-Task
    Start-ScheduledTask -TaskName $TaskName
}

# Starts work that can take hours in a task of its own, so that the main task goes on.
function Start-BackgroundTask([string] $Name, [string] $Verb) {
    if (-not (Test-Task $Name)) { Add-Task -Name $Name -Verb $Verb -MultipleInstances 'IgnoreNew' -Hours 12 }
    Start-ScheduledTask -TaskName $Name
}

function Remove-Task {
    foreach ($name in $ImageTaskName, $UpdateTaskName, $TaskName) {
        if (-not (Test-Task $name)) { continue }
        Write-Step "Removing the task $name."
        Unregister-ScheduledTask -TaskName $name -Confirm:$false
    }
}
