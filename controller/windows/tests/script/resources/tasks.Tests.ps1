# The main task queues a start that comes while it runs, so that no change is missed.
It 'registers the main task once, for every boot and at intervals' {
    Start-Task
    Start-Task
    Assert-Call 'Register-ScheduledTask winpool *winpool.ps1 converge Queue -AtStartup -Once', 'Start-ScheduledTask*', 'Start-ScheduledTask*'
}

It 'gives a background task no trigger, and removes the main task last' {
    Start-BackgroundTask $ImageTaskName 'pull'
    Assert-Call 'Register-ScheduledTask winpool-images *pull IgnoreNew', 'Start-ScheduledTask*'
    $Fake.Tasks += $TaskName
    Remove-Task
    Assert-Call 'Unregister-ScheduledTask winpool-images', 'Unregister-ScheduledTask winpool'
}
